"""Refusals, in Kubernetes's words."""

from kube_model.api import CONFLICT, NOT_FOUND, ApiError
from kube_model.kinds import resource_name


def _named(kind: str, key: str) -> str:
    return f'{resource_name(kind)} "{key.rpartition("/")[2]}"'


def not_found(kind: str, key: str) -> ApiError:
    return ApiError(NOT_FOUND, "NotFound", f"{_named(kind, key)} not found")


def already_exists(kind: str, key: str) -> ApiError:
    return ApiError(CONFLICT, "AlreadyExists", f"{_named(kind, key)} already exists")


def conflict(kind: str, key: str, why: str) -> ApiError:
    return ApiError(CONFLICT, "Conflict", f"Operation cannot be fulfilled on {_named(kind, key)}: {why}")


def bind_conflict(key: str, why: str) -> ApiError:
    name = key.rpartition("/")[2]
    return ApiError(CONFLICT, "Conflict", f'Operation cannot be fulfilled on pods/binding "{name}": {why}')


def forbidden(kind: str, key: str, why: str) -> ApiError:
    return ApiError(403, "Forbidden", f"{_named(kind, key)} is forbidden: {why}")


def invalid(kind: str, key: str, *faults: str) -> ApiError:
    """Each fault is written `field: what is wrong`."""
    causes = tuple(
        (field, what) if what else ("metadata", field) for field, _, what in (fault.partition(": ") for fault in faults)
    )
    return ApiError(422, "Invalid", f'{kind} "{key.rpartition("/")[2]}" is invalid: {"; ".join(faults)}', causes)


def bad_request(why: str) -> ApiError:
    return ApiError(400, "BadRequest", why)
