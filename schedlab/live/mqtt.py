"""A run on MQTT: its events and summary go out, and timeline steps come in."""

import math
import time
from collections.abc import Callable
from typing import Any

import msgspec

from actors.messages import AnyRecord
from actors.runtime import Runtime
from kube_model.objects import Obj
from schedlab.experiment.load import validated
from schedlab.experiment.model import Mqtt
from schedlab.experiment.steps import Step
from schedlab.inputs.errors import InputError
from schedlab.inputs.files import File
from schedlab.inputs.yaml_reader import Documents
from schedlab.live.broker import Broker
from schedlab.timeline.director import Director
from schedlab.timeline.plan import Plan

LARGEST_COMMAND = 2**20
MOST_DEPLOYMENTS = 10_000


class MqttBridge:
    def __init__(self, section: Mqtt, plan: Plan, runtime: Runtime) -> None:
        self._topic, self._plan, self._runtime = section.topic, plan, runtime
        self._director: Director | None = None
        self._accepted = 0
        self._broker = Broker(section.url, f"{self._topic}/command" if section.commands else None, self._on_message)

    def attach(self, director: Director, figures: Callable[[], Obj]) -> None:
        """From time 0 on."""
        self._director = director
        director.ctx.spawn(self._publish_summaries(director, figures))

    def publish_record(self, record: AnyRecord) -> None:
        fields = {"at": record.at, "actor": record.actor, **msgspec.structs.asdict(record.event)}
        self._broker.publish(f"{self._topic}/events/{type(record.event).__name__}", msgspec.json.encode(fields))

    def close(self, summary: Obj) -> Obj:
        """Returns its own part of the summary."""
        broker = self._broker
        self._say("summary", summary)
        broker.close()
        published = broker.published
        figures = {"published": published, "dropped": broker.offered - published, "commands": self._accepted}
        return figures | {"connections": broker.connections, "lastError": broker.last_error}

    async def _publish_summaries(self, director: Director, figures: Callable[[], Obj]) -> None:
        """Every second of the wall. A sim that is not paced is asked each virtual second whether one has passed."""
        ctx, due = director.ctx, 0.0
        while True:
            if time.monotonic() >= due:
                self._say("summary", {"clockSeconds": ctx.now(), **figures()})
                due = time.monotonic() + 0.95
            await ctx.sleep(min(1.0, self._plan.source.experiment.speed), background=True)

    def _say(self, subtopic: str, message: Obj) -> None:
        self._broker.publish(f"{self._topic}/{subtopic}", msgspec.json.encode(message), urgent=True)

    def _on_message(self, payload: bytes) -> None:
        if not self._runtime.call_from_outside(lambda: self._say("reply", self._obey(payload))):
            self._say("reply", {"ok": False, "error": "the run is not going"})

    def _obey(self, payload: bytes) -> Obj:
        reply: Obj = {}
        try:
            command = _parse(payload)
            reply = {"id": command.pop("id")} if "id" in command else {}
            if self._director is None or self._director.ctx.stopped:
                raise InputError("the run is not going")
            step, warned = validated(Step, command, lambda path: "the command"), len(self._plan.source.warnings)
            _check_is_harmless(step)
            step = step.model_copy(update={"at": max(step.at, math.ceil(self._director.ctx.now() * 1000 + 1) / 1000)})
            self._director.ctx.spawn(self._director.play(self._plan.planner.add_live(step)))
        except InputError as error:
            return reply | {"ok": False, "error": str(error)}
        self._accepted += 1
        return reply | {"ok": True, "at": step.at, "warnings": self._plan.source.warnings[warned:]}


def _parse(payload: bytes) -> Obj:
    if len(payload) > LARGEST_COMMAND:
        raise InputError("the command is larger than 1 MiB. Split it.")
    values: list[Any] = Documents(File("the command", payload)).values
    if len(values) != 1 or not isinstance(values[0], dict):
        raise InputError(
            'the command is not one step. Write it like {"scale": {"deployment": "web-0", "replicas": 3}}.'
        )
    return values[0]


def _check_is_harmless(step: Step) -> None:
    """Whoever can reach the broker must not be able to read files here, or run code."""
    applied = step.apply if isinstance(step.apply, list) else [step.apply]
    if step.replay or any(isinstance(each, str) for each in applied):
        raise InputError("the command names a file, which commands may not. Put the objects themselves in it.")
    if step.load and step.load.deployments > MOST_DEPLOYMENTS:
        raise InputError(f"the command asks for more than {MOST_DEPLOYMENTS:,} Deployments. Ask for fewer.")
