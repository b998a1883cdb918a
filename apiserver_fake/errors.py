"""These functions build the API's errors, with the same wording as Kubernetes."""

from kube_model.api import CONFLICT, NOT_FOUND, ApiError, Cause
from kube_model.kinds import resource_name


def _resource_and_name(kind: str, key: str) -> str:
    return f'{resource_name(kind)} "{key.rpartition("/")[2]}"'


def not_found(kind: str, key: str) -> ApiError:
    return ApiError(NOT_FOUND, "NotFound", f"{_resource_and_name(kind, key)} not found")


def already_exists(kind: str, key: str) -> ApiError:
    return ApiError(CONFLICT, "AlreadyExists", f"{_resource_and_name(kind, key)} already exists")


def conflict(kind: str, key: str, why: str) -> ApiError:
    return ApiError(CONFLICT, "Conflict", f"Operation cannot be fulfilled on {_resource_and_name(kind, key)}: {why}")


def bind_conflict(key: str, why: str) -> ApiError:
    name = key.rpartition("/")[2]
    return ApiError(CONFLICT, "Conflict", f'Operation cannot be fulfilled on pods/binding "{name}": {why}')


def forbidden(kind: str, key: str, why: str, *causes: Cause) -> ApiError:
    return ApiError(403, "Forbidden", f"{_resource_and_name(kind, key)} is forbidden: {why}", causes)


def invalid(kind: str, key: str, *problems: str) -> ApiError:
    """Return a 422 error. Each of `problems` has the form `field: what is wrong`, or else is about the metadata."""
    causes = []
    for problem in problems:
        field, _, message = problem.partition(": ")
        causes.append((field, message) if message else ("metadata", field))
    name = key.rpartition("/")[2]
    return ApiError(422, "Invalid", f'{kind} "{name}" is invalid: {"; ".join(problems)}', tuple(causes))


def bad_request(why: str) -> ApiError:
    return ApiError(400, "BadRequest", why)
