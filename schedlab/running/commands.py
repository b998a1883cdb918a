"""Reads a command from MQTT or the live view. A command is one timeline step."""

from collections.abc import Callable
from typing import Any

from kube_model.objects import Obj
from schedlab.experiment.load import validated
from schedlab.experiment.steps import Step
from schedlab.inputs.errors import InputError
from schedlab.inputs.files import File
from schedlab.inputs.yaml_reader import Documents

MAX_COMMAND_BYTES = 2**20
MAX_DEPLOYMENTS = 10_000
MAX_POOL_SIZE = 10_000
NOT_RUNNING = "the run has not started, or has ended"

#: Adds a step to the run, and returns the time at which it happens, if that is known, and its warnings.
Submit = Callable[[Step], tuple[float | None, list[str]]]


def handle_command(payload: bytes, submit: Submit) -> Obj:
    """Check the command, submit its step, and return the reply. Call this on the run's thread."""
    reply: Obj = {}
    try:
        command = _parse(payload)
        if "id" in command:
            reply["id"] = command.pop("id")
        step = validated(Step, command, lambda path: "the command")
        _check_is_harmless(step)
        at, warnings = submit(step)
    except InputError as error:
        return reply | {"ok": False, "error": str(error)}
    return reply | {"ok": True, "at": at, "warnings": warnings}


def _parse(payload: bytes) -> Obj:
    if len(payload) > MAX_COMMAND_BYTES:
        raise InputError("the command is larger than 1 MiB. Split it.")
    values: list[Any] = Documents(File("the command", payload)).values
    if len(values) != 1 or not isinstance(values[0], dict):
        raise InputError(
            'the command is not one step. Write it like {"scale": {"deployment": "web-0", "replicas": 3}}.'
        )
    return values[0]


def _check_is_harmless(step: Step) -> None:
    """Refuse a step that would let the sender read files on this machine, or that is too large."""
    applied = step.apply if isinstance(step.apply, list) else [step.apply]
    if step.replay or any(isinstance(source, str) for source in applied):
        raise InputError("the command names a file, which commands may not. Put the objects themselves in it.")
    if step.load and step.load.deployments > MAX_DEPLOYMENTS:
        raise InputError(f"the command asks for more than {MAX_DEPLOYMENTS:,} Deployments. Ask for fewer.")
    if step.resize and step.resize.count > MAX_POOL_SIZE:
        raise InputError(f"the command asks for more than {MAX_POOL_SIZE:,} nodes. Ask for fewer.")
