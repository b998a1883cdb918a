"""An external write is validated in full, status included. schedlab's own components are trusted with status."""

from apiserver_fake.errors import bad_request, invalid
from apiserver_fake.request_context import RequestContext
from kube_model.api import ApiError
from kube_model.objects import Obj, dig
from kube_model.schemas import validate
from kube_model.shapes import Problem, format_path

MAX_WARNINGS = 20


def validate_external_write(obj: Obj, old: Obj | None, context: RequestContext) -> Obj:
    """Return `obj` without nulls and with canonical quantities, or raise ApiError. Add the warnings to `context`.

    A problem that `old`, the stored object, already has is not reported. It can come from a dump.
    """
    cleaned, problems = validate(obj, strict=True)
    if old and problems:
        _, old_problems = validate(old, strict=True)
        problems = [problem for problem in problems if problem not in old_problems]
    unknown_fields = [problem for problem in problems if problem.is_unknown_field]
    if unknown_fields and context.field_validation == "Strict":
        raise _strict_decoding_error(obj, unknown_fields)
    if errors := [str(problem) for problem in problems if not problem.is_warning]:
        raise invalid(obj["kind"], str(dig(obj, "metadata", "name", default="")), *errors)
    for problem in problems[:MAX_WARNINGS]:
        if not problem.is_unknown_field or context.field_validation == "Warn":
            context.warnings += (str(problem),)
    return cleaned


def _strict_decoding_error(obj: Obj, unknown_fields: list[Problem]) -> ApiError:
    """Return Kubernetes's error for unknown fields, followed by our advice about the first one, if there is any."""
    kind = obj["kind"]
    version = obj["apiVersion"].rpartition("/")[2]
    fields = ", ".join(f'unknown field "{format_path(problem.path)}"' for problem in unknown_fields)
    message = f'{kind} in version "{version}" cannot be handled as a {kind}: strict decoding error: {fields}'
    first = unknown_fields[0]
    if not first.is_warning and (advice := first.message.removeprefix("unknown field.")):
        message += f". {advice.strip()}"
    return bad_request(message)
