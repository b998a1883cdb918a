"""Stage 1 finds out who sent a request, with which options, and which limits apply to it."""

from collections.abc import Container
from typing import Literal, get_args

from apiserver_fake.request_context import RequestContext
from kube_model import api
from schedlab_actors.link import Call

Access = Literal["read", "write", "watch"]

_ACCESS: dict[type, Access] = {api.Get: "read", api.List: "read", api.Watch: "watch"}
_TYPES_WITH_OPTIONS = frozenset(get_args(api.Write))


class ClassifiedRequest(RequestContext, kw_only=True):
    """This is a request's context, together with its call and its class. The stages pass it to one another."""

    call: Call
    access: Access
    #: A privileged request needs no seat, like one from a member of system:masters.
    is_privileged: bool
    #: On a server without a capacity, an exempt request needs no seat either.
    is_exempt: bool


def classify(call: Call, privileged: Container[str]) -> ClassifiedRequest:
    """Build the request for `call`.

    Requests of the `privileged` senders are exempt, and so are background requests such as heartbeats. An Event is
    exempt because it is sent one way: its sender could not receive a 429.
    """
    message_type = type(call.message)
    is_privileged = call.sender in privileged
    request = ClassifiedRequest(
        call.sender,
        call=call,
        access=_ACCESS.get(message_type, "write"),
        is_privileged=is_privileged,
        is_exempt=is_privileged or call.is_background or message_type is api.RecordEvent,
    )
    if message_type in _TYPES_WITH_OPTIONS and (options := call.message.options):
        request.dry_run = options.dry_run
        request.field_validation = options.validation
    return request
