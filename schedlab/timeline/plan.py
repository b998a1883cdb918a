"""Reads and validates every input of a timeline, and turns its steps into timed actions, before the run starts."""

import math
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path as FilePath
from typing import Any, TypeVar

from apiserver_fake.rest.resources import BUILT_IN_RESOURCES
from kube_model import api, patch
from kube_model.cpu_usage import CPU_DEMAND
from kube_model.duration import format_duration
from kube_model.objects import Obj, timestamp
from kube_model.shapes import Path, Problem
from kube_model.taints import Taint
from schedlab.experiment import steps
from schedlab.experiment.expectations import Expectation
from schedlab.experiment.load import Source
from schedlab.experiment.loads import Load
from schedlab.experiment.model import NodePool
from schedlab.inputs import dumps
from schedlab.inputs.errors import InputError, report, within
from schedlab.inputs.files import STANDARD_INPUT, File, read_file
from schedlab.inputs.folders import files_at
from schedlab.inputs.manifests import Manifest, ReadOptions, check_manifest, check_manifests, read_manifests
from schedlab.scheduling.load import PLUGIN_FOR
from schedlab.summary.loads import Loads
from schedlab.timeline import synthetic
from schedlab.timeline.actions import (
    Action,
    AwaitRollout,
    ChangePool,
    CheckExpectations,
    DrainNodes,
    HealFaults,
    InjectFault,
    KillRayNode,
    PatchNodes,
    ReclaimNodes,
    ScheduledAction,
    Send,
    StartArrivals,
    Target,
)
from schedlab.timeline.applying import Applier
from schedlab.timeline.components import check_component, ray_node_index
from schedlab.timeline.drain import CORDON
from schedlab.timeline.expected_names import lint_expectations
from schedlab.timeline.fault_descriptions import describe_fault
from schedlab.timeline.inventory import Inventory
from schedlab.timeline.limits import check_shards
from schedlab.timeline.order import StepOrder
from schedlab.timeline.replaying import ReplayStep
from schedlab.timeline.unused_settings import optimistic_cycle_time, unused_settings
from scheduler_shard.setup import SchedulerConfig

T = TypeVar("T")

#: The Unix time inside a run at time 0, which is 2026-01-01.
EPOCH = 1_767_225_600.0
NODES_PER_HOST = 5000


@dataclass(frozen=True)
class SubmittedStep:
    actions: list[ScheduledAction]
    #: The kinds of object that can exist in the run from this step on.
    kinds: list[str]


@dataclass
class Plan:
    """Everything that a run needs from its inputs."""

    source: Source
    planner: "Planner"
    actions: list[ScheduledAction] = field(default_factory=list)
    #: The actions of the steps that have an `after`, by the name of the step that they wait for.
    actions_after: dict[str, list[ScheduledAction]] = field(default_factory=dict)
    #: The steps that were added during this run, or during the run that it repeats, by their index.
    submitted: dict[int, SubmittedStep] = field(default_factory=dict)
    #: Describes each step in one line, by its index in the timeline.
    descriptions: dict[int, str] = field(default_factory=dict)
    #: Maps each field of the experiment that names a file or a folder to the files that were read for it.
    files: dict[Path, list[File]] = field(default_factory=dict)
    loads: Loads = field(default_factory=Loads)
    #: The uids of the objects that are restored from dumps.
    dumped_uids: list[str] = field(default_factory=list)
    #: The kinds of object that can exist in the run, unless a submitted step adds more.
    kinds: list[str] = field(default_factory=list)
    node_count: int = 0
    epoch: float = EPOCH
    #: Whether users can send commands or requests during the run.
    interactive: bool = False
    #: Whether the lab serves the Kubernetes API.
    served: bool = False
    #: `verify` sets these two. The first is added to the actors' seed, but changes no step's choice of nodes.
    #: The second has the nodes that the real scheduler chose, so that the shards break ties in the same way.
    seed_offset: int = 0
    recorded_choices: dict[str, list[tuple[float, str]]] = field(default_factory=dict)

    @property
    def last_action_at(self) -> float:
        return max((scheduled.ends_at for scheduled in self.actions), default=0.0)

    @property
    def why_clock_is_fixed(self) -> str:
        """Say why the run cannot be paused, stepped or rewound. Return "" if it can."""
        experiment = self.source.experiment
        if experiment.runtime != "sim":
            return f"On {experiment.runtime}, the actors are separate processes that follow the real clock."
        if self.served:
            return "Real clients follow the real clock, and their requests cannot be repeated."
        if experiment.has_real_components:
            return "A real scheduler or controller manager follows the real clock."
        if experiment.mqtt:
            return "MQTT clients follow the real clock, and a published event cannot be taken back."
        return ""

    @property
    def is_real_time(self) -> bool:
        """Return whether objects of any kind can appear at any time, in this run or in the one that it repeats."""
        steering = self.source.experiment.steering
        return bool(self.interactive and self.why_clock_is_fixed) or bool(steering and steering.real_time)

    @property
    def kubelet_hosts(self) -> int:
        """Return the number of processes that run the kubelets."""
        experiment = self.source.experiment
        if experiment.kubelet.hosts:
            return experiment.kubelet.hosts
        by_size = max(1, math.ceil(self.node_count / NODES_PER_HOST))
        return {"sim": 1, "grpc": by_size, "ray": max(by_size, experiment.ray.nodes)}[experiment.runtime]

    @property
    def scheduler_configs(self) -> list[SchedulerConfig]:
        """Return the configuration of each shard at the start of the run."""
        return self.source.scheduler_configs(self.kinds)

    @property
    def has_python_plugins(self) -> bool:
        return any(loaded.config.has_python_plugins for loaded in self.source.configs if loaded)


def make_plan(source: Source, *, live: bool = False, served: bool = False) -> Plan:
    """Plan an experiment. A `served` run starts at today's date, because kubectl computes ages from its own clock."""
    has_todays_date = served or source.experiment.has_real_components
    planner = Planner(source, epoch=float(int(time.time())) if has_todays_date else EPOCH)
    report(unused_settings(source, served), source.locate, source.warnings)
    mqtt = source.experiment.mqtt
    return planner.run(interactive=live or served or bool(mqtt and mqtt.commands), served=served)


def plan_again(plan: Plan, step_count: int) -> Plan:
    """Return a new plan with the first `step_count` steps of the timeline. No file is read again."""
    experiment = plan.source.experiment
    timeline = experiment.timeline[:step_count]
    source = replace(plan.source, experiment=experiment.model_copy(update={"timeline": timeline}), warnings=[])
    planner = Planner(source, EPOCH, known_files=plan.files)
    return planner.run(interactive=plan.interactive, served=False)


class Planner:
    """Turns steps into actions: first the timeline's steps, and then any steps that arrive during the run."""

    def __init__(self, source: Source, epoch: float, known_files: Mapping[Path, list[File]] | None = None) -> None:
        self._source = source
        self._known_files = known_files or {}
        self._experiment = source.experiment
        self._warnings = source.warnings
        self._plan = Plan(source, self, epoch=epoch)
        self._inventory = Inventory(self._experiment.nodes)
        self._applier = Applier(source, self._inventory, self._schedule)
        self._loads: dict[str, Load] = {}
        # These describe the step that is being planned: its index, time and namespace, and the path of its action.
        self._index = 0
        self._at = 0.0
        self._is_submitted = False
        self._namespace: str | None = None
        self._path: Path = ()
        self._step_actions: list[ScheduledAction] = []
        self._order = StepOrder(self._experiment.timeline)

    def add_live(self, step: steps.Step) -> int:
        """Plan a step that arrives during the run, and return its index.

        The step is added to the experiment's timeline, so that the run folder records it.
        """
        timeline = self._experiment.timeline
        source, known_warnings = self._source, len(self._warnings)
        self._source = replace(source, locate=lambda path: "the command")
        try:
            self._order = StepOrder([*timeline, step])
            problems = (problem for problem in self._order.problems() if problem.path[1] == len(timeline))
            report(problems, self._source.locate, self._warnings)
            self._plan_submitted(len(timeline), step)
            self._lint_expectations(step.expect or [], self._path)
            self._warnings.extend(self._applier.take_warnings())
            timeline.append(step)
            return len(timeline) - 1
        except InputError:
            self._start_afresh(source)
            del self._warnings[known_warnings:]
            raise
        finally:
            self._source = source

    def _start_afresh(self, source: Source) -> None:
        """Give the plan a planner that knows nothing of a step that was refused when half of it was planned."""
        plan = self._plan
        planner = Planner(source, plan.epoch, known_files=plan.files)
        without_step = planner.run(plan.interactive, plan.served)
        planner._plan = plan
        plan.planner, plan.files, plan.submitted = planner, without_step.files, without_step.submitted

    def has_object(self, kind: str, key: str) -> bool:
        """Return whether the object is built in, or created by a step that has been planned."""
        return self._inventory.has(kind, key)

    def has_kind(self, kind: str) -> bool:
        return bool(self._inventory.objects.get(kind))

    def custom_resource_examples(self) -> list[Obj]:
        """Return one example object for each custom resource kind that the timeline applies."""
        examples = []
        for kind, objects in self._inventory.objects.items():
            if "." in kind and (example := next(filter(None, objects.values()), None)):
                examples.append(example)
        return examples

    def run(self, interactive: bool, served: bool) -> Plan:
        """Plan all the steps of the timeline, in order of time."""
        plan = self._plan
        plan.interactive, plan.served = interactive, served
        report(self._order.problems(), self._source.locate, self._warnings)
        self._plan_timeline()
        plan.kinds = self._kinds()
        plan.node_count = len(self._inventory.targets["node"])
        for index, step in enumerate(self._experiment.timeline):
            if step.submitted:
                self._plan_submitted(index, step)
        if self._experiment.runtime != "sim" or self._experiment.has_real_components:
            # These components cannot learn of a new kind during the run.
            plan.kinds = self._kinds()
        for index, step in enumerate(self._experiment.timeline):
            self._lint_expectations(step.expect or [], ("timeline", index, "expect"))
        self._lint_expectations(self._experiment.expect, ("expect",))
        self._warnings.extend(self._applier.demands.warnings(lambda kind: list(self._inventory.objects.get(kind, ()))))
        for actions in (plan.actions, *plan.actions_after.values()):
            actions.sort(key=lambda scheduled: scheduled.at)
        self._path = ("scheduler", "shards")
        self._within_limit(lambda: check_shards(self._experiment.scheduler.shards, plan.node_count))
        report(optimistic_cycle_time(self._experiment, plan.node_count), self._source.locate, self._warnings)
        if not plan.node_count and plan.actions:
            self._warnings.append(
                f"{self._source.name}: there are no nodes, so no pod can run. Add a pool under `nodes`."
            )
        self._warnings.extend(self._applier.take_warnings())
        self._known_files = {}  # A later step may have the index of another step of the earlier plan.
        return plan

    def _kinds(self) -> list[str]:
        """Return the kinds of object that the steps that have been planned can create."""
        kinds = [kind for kind in self._inventory.objects if kind != "Event"]
        if {"DaemonSet", "StatefulSet"} & set(kinds) and "ControllerRevision" not in kinds:
            kinds.append("ControllerRevision")
        if "CronJob" in kinds and "Job" not in kinds:
            kinds.append("Job")
        if self._plan.is_real_time:
            all_kinds = dict.fromkeys([*(resource.storage_kind for resource in BUILT_IN_RESOURCES), *PLUGIN_FOR])
            kinds += [kind for kind in all_kinds if kind not in (*kinds, "Event", "Lease")]
        return kinds

    def _plan_submitted(self, index: int, step: steps.Step) -> None:
        """Plan a step after all the others. It changes nothing that the run has used before its time."""
        plan = self._plan
        configs_before = self._source.scheduler_configs(self._kinds())
        actions = sorted(self._plan_step(index, step), key=lambda scheduled: scheduled.at)
        kinds = self._kinds() if self._experiment.runtime == "sim" and not plan.is_real_time else []
        plan.submitted[index] = SubmittedStep(actions, kinds)
        if kinds and self._source.scheduler_configs(kinds) != configs_before:
            self._report("this needs the plugin Coscheduling, so the shards restart to load it.", is_warning=True)

    def _plan_timeline(self) -> None:
        """Plan the steps in the order of their earliest starts.

        A step with `after` may start much later than that. If it names something that is missing, it is planned last.
        """
        timeline = self._experiment.timeline
        put_off = []
        for index in self._order.by_earliest_start():
            if timeline[index].submitted:
                continue
            try:
                self._add_step(index, timeline[index])
            except InputError:
                if not timeline[index].after:
                    raise
                put_off.append(index)
        for index in put_off:
            self._add_step(index, timeline[index])

    def _add_step(self, index: int, step: steps.Step) -> None:
        actions = self._plan_step(index, step)
        (self._plan.actions_after.setdefault(step.after, []) if step.after else self._plan.actions).extend(actions)

    def _plan_step(self, index: int, step: steps.Step) -> list[ScheduledAction]:
        self._step_actions = []
        self._index = index
        self._at = step.at
        self._is_submitted = bool(step.submitted)
        self._namespace = step.namespace
        self._path = ("timeline", index, step.action)
        plan_action = getattr(self, f"_{step.action_field}")
        details = plan_action(getattr(step, step.action_field))
        self._plan.descriptions[index] = f"{step.action} {details}"
        if (duration := self._experiment.duration) is not None and self._order.earliest[index] > duration:
            self._report(f"the run ends at {format_duration(duration)}, before this step.", is_warning=True)
        if step.name and step.rollout:
            self._schedule(AwaitRollout(self._inventory.resolve_key("Deployment", step.rollout.deployment)))
        elif step.name and not self._step_actions:
            self._schedule(CheckExpectations())  # There are none, but the step must begin and end.
        return self._step_actions

    # Each action has a method with its name. The method returns the rest of the step's description.

    def _apply(self, sources: Any) -> str:
        manifests: list[Manifest] = []
        if isinstance(sources, list):
            for index, source in enumerate(sources):
                manifests += self._read_manifests(source, index)
        else:
            manifests = self._read_manifests(sources)
        if not manifests:
            self._report("there are no objects here. Check that the file is the right one, and complete.")
        dumped = self._applier.apply_all(manifests, self._place())
        if not self._is_submitted:
            self._plan.dumped_uids += [manifest.object["metadata"]["uid"] for manifest in dumped]
            # The run's date moves past that of the dump.
            self._plan.epoch = max(self._plan.epoch, math.ceil(dumps.latest_timestamp(dumped) - self._at))
        return f"{manifests[0].kind} {manifests[0].key}" if len(manifests) == 1 else f"{len(manifests):,} objects"

    def _load(self, load: Load) -> str:
        if load.name in self._loads and (load.arrivals or self._loads[load.name].arrivals):
            self._report(f'there is a load "{load.name}" already, and its objects have the same names. Rename one.')
        self._within_limit(lambda: self._applier.totals.add_load(load))
        templates = [
            self._template(load, index, shape.weight, each) for index, (shape, each) in enumerate(load.variants())
        ]
        self._loads[load.name] = load
        self._plan.loads.add(load.name)
        if load.arrivals:
            for template in templates:
                self._inventory.add_arrivals(template.load.kind, template.namespaces, load.name)
                for namespace in template.namespaces:
                    self._plan.loads.add_series(template.load.kind, namespace, load.name)
            self._schedule(StartArrivals(load, templates))
            return synthetic.description(load)
        if load.over and load.deployments == 1:
            message = (
                "`over` spreads out the load's `deployments`, and there is only one, so it does nothing. "
                "To add pods over time, use `arrivals`, as in arrivals: {rate: 10, for: 1m}."
            )
            report([Problem((*self._path, "over"), message, is_warning=True)], self._source.locate, self._warnings)
        place = self._place()
        for drawn in synthetic.draw(load, templates, self._experiment.seed):
            at = self._at + drawn.offset_s
            self._applier.apply(Manifest(drawn.build(), lambda _: place), at, lint=False)
            self._plan.loads.add_object(drawn.kind, drawn.key, load.name)
            if drawn.deleted_after_s is not None:
                self._schedule(Send(api.Delete(drawn.kind, drawn.key)), at + drawn.deleted_after_s)
        return synthetic.description(load)

    def _template(self, load: Load, index: int, weight: float, variant: Load) -> synthetic.Template:
        """Validate shape number `index` of a load, and create its namespaces."""

        def locate(path: Path) -> str:
            return self._place(*load.place_of(index, synthetic.path_in_step(variant.kind, path)))

        namespaces = variant.namespace_names()
        # The objects differ only in their names. The first gives the warnings, and the last has the longest name.
        options = ReadOptions(is_stored=self._source.is_stored)
        first = check_manifest(synthetic.example(variant, 0, namespaces[0]), locate, self._warnings, options)
        check_manifest(synthetic.example(variant, synthetic.highest_number(load), namespaces[-1]), locate, [], options)
        if len(namespaces) == 1:
            self._applier.ensure_namespace(first)
        for namespace in namespaces:
            self._applier.create_namespace(namespace)
        self._applier.lint(first)
        return synthetic.Template(variant, weight, first.object, namespaces)

    def _replay(self, replay: steps.Replay) -> str:
        step = ReplayStep(
            self._at, self._path, self._source, self._inventory, self._applier, self._read_file, self._schedule
        )
        return step.plan(replay)

    def _scale(self, scale: steps.Scale) -> str:
        key = self._patch_deployment(scale.deployment, {"spec": {"replicas": scale.replicas}})
        self._within_limit(lambda: self._applier.totals.add_replicas("Deployment", key, scale.replicas))
        return f"{scale.deployment} to {scale.replicas:,}"

    def _rollout(self, rollout: steps.Rollout) -> str:
        # The step's index is used as the fraction of a second, so that two restarts in the same second differ.
        restarted = timestamp(self._plan.epoch + self._at).replace("Z", f".{self._index:06}Z")
        template = {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": restarted}}}
        self._patch_deployment(rollout.deployment, {"spec": {"template": template}})
        return rollout.deployment

    def _demand(self, demand: steps.Demand) -> str:
        key = self._patch_deployment(demand.deployment, {"metadata": {"annotations": {CPU_DEMAND: demand.cpu}}})
        self._applier.demands.add_step(key, self._place())
        return f"{demand.deployment} to {demand.cpu} CPU"

    def _resize_pod(self, step: steps.ResizePod) -> str:
        key = self._checked("pod", lambda: self._inventory.resolve_key("Pod", step.pod))
        place = "container" if step.container else "pod"
        field, name = self._checked(place, lambda: self._inventory.resolve_container(key, step.container))
        resources = {part: given for part, given in (("requests", step.requests), ("limits", step.limits)) if given}
        change = {"spec": {field: [{"name": name, "resources": resources}]}}
        self._schedule(Send(api.Patch("Pod", key, change, subresource="resize", style="strategic")))
        sizes = [f"{part}.{resource}={value}" for part, given in resources.items() for resource, value in given.items()]
        return f"{step.pod} to {', '.join(sizes)}"

    def _delete(self, delete: steps.Delete) -> str:
        kind = self._checked("kind", lambda: self._inventory.resolve_kind(delete.kind))
        key = self._checked("name", lambda: self._inventory.resolve_key(kind, delete.name))
        if kind == "Pod" and key in self._applier.static_pods:
            self._report("a real kubelet would bring this static pod back, and the lab does not.", is_warning=True)
        self._schedule(Send(api.Delete(kind, key, grace_seconds=0 if delete.force else None)))
        return f"{kind} {delete.name}"

    def _taint(self, step: steps.AddTaint) -> str:
        taints = [Taint.from_text(step.taint).as_object()]
        return f"{self._patch_nodes(step, {'spec': {'taints': taints}})} with {step.taint}"

    def _untaint(self, step: steps.RemoveTaint) -> str:
        taints = [Taint.from_text(step.taint).as_object() | patch.DELETE]
        return f"{self._patch_nodes(step, {'spec': {'taints': taints}})}, removing {step.taint}"

    def _label(self, step: steps.Label) -> str:
        target = self._patch_nodes(step, {"metadata": {"labels": step.labels}})
        self._inventory.add_targets_from(step.labels)
        changes = [f"{key}-" if new is None else f"{key}={new}" for key, new in step.labels.items()]
        return f"{target} with {', '.join(changes)}"

    def _cordon(self, step: steps.Targeted) -> str:
        return self._patch_nodes(step, CORDON)

    def _uncordon(self, step: steps.Targeted) -> str:
        return self._patch_nodes(step, {"spec": {"unschedulable": None}})

    def _drain(self, step: steps.Drain) -> str:
        target = self._node_target(step)
        self._schedule(DrainNodes(target, step.timeout))
        return str(target)

    def _resize(self, step: steps.Resize) -> str:
        pool = self._change_pool(step)
        self._checked("count", lambda: self._inventory.resize_pool(pool, step.count))
        return f"pool/{pool.name} to {step.count:,}"

    def _upgrade(self, step: steps.Upgrade) -> str:
        return f"pool/{self._change_pool(step).name}"

    def _reclaim(self, step: steps.Reclaim) -> str:
        target = self._node_target(step)
        self._schedule(ReclaimNodes(target, step.notice))
        return f"{target} with {format_duration(step.notice)} of notice"

    def _heal(self, name: str) -> str:
        if name != steps.HEAL_ALL:
            index = self._order.healed_step(name)
            self._schedule(HealFaults(index))
            # A step's index tells a reader nothing.
            return (
                name
                if name in self._order.index_of
                else self._plan.descriptions.get(index, name).removeprefix("fault ")
            )
        if not self._applier.healable and not self._order.has_faults:
            self._report("the timeline has no fault, so this does nothing.", is_warning=True)
        self._schedule(HealFaults(None, self._applier.healable))
        return name

    def _fault(self, fault: steps.Fault) -> str:
        if fault.target.startswith(steps.RAY_NODE):
            self._schedule(KillRayNode(self._checked("target", lambda: ray_node_index(fault, self._experiment))))
            if self._experiment.runtime != "ray":
                self._report("only the runtime ray has Ray nodes, so this step will be refused.", is_warning=True)
            return f"crash of {fault.target}"
        if fault.target.partition("/")[0] in self._inventory.targets:
            target = self._node_target(fault)
        else:
            target = _target(fault)
            self._checked("target", lambda: check_component(fault, self._experiment))
        self._schedule(InjectFault(target, fault))
        return describe_fault(fault, str(target) if target.is_nodes else target.label)

    def _expect(self, expectations: list[Expectation]) -> str:
        if any(expectation.path.startswith("mqtt.") for expectation in expectations):
            self._report("the figures of mqtt exist only at the end. Move the line to the experiment's own `expect`.")
        self._schedule(CheckExpectations())
        return ", ".join(map(str, expectations))

    # The methods above share these helpers.

    def _lint_expectations(self, expectations: list[Expectation], path: Path) -> None:
        shards = self._experiment.scheduler.shards
        names: dict[str, Collection[str]] = {
            "loads": self._loads,
            "steps": self._order.index_of,
            "byShard": list(map(str, range(max(1, shards)))),
        }
        problems = lint_expectations(expectations, path, self._inventory, names)
        report(problems, self._source.locate, self._warnings)

    def _read_manifests(self, source: Any, *subpath: int) -> list[Manifest]:
        """Return the manifests of one source of an `apply` step: a file, a folder or an inline object."""
        path = (*self._path, *subpath)
        options = ReadOptions(self._namespace or "default", self._source.is_stored)
        if not isinstance(source, str):
            return check_manifests([source], within(self._source.locate, path, skip=1), self._warnings, options)
        files = self._known_files.get(path) or files_at(
            self._resolve_path(source), self._warnings, self._place(*subpath)
        )
        self._plan.files[path] = files
        return [manifest for file in files for manifest in read_manifests(file, self._warnings, options)]

    def _patch_deployment(self, name: str, change: Obj) -> str:
        key = self._checked("deployment", lambda: self._inventory.resolve_key("Deployment", name))
        self._schedule(Send(api.Patch("Deployment", key, change)))
        return key

    def _patch_nodes(self, step: steps.Targeted, change: Obj) -> str:
        target = self._node_target(step)
        self._schedule(PatchNodes(target, change))
        return str(target)

    def _node_target(self, step: steps.Targeted) -> Target:
        self._checked("target", lambda: self._inventory.check_node_target(step.target))
        return _target(step)

    def _change_pool(self, step: steps.Resize | steps.Upgrade) -> NodePool:
        pool = self._checked("pool", lambda: self._inventory.pool_to_change(step.pool))
        self._schedule(ChangePool(pool, step))
        return pool

    def _schedule(self, action: Action, at: float | None = None) -> None:
        """Add an action to the plan. By default it happens at the time of the current step."""
        self._step_actions.append(ScheduledAction(self._at if at is None else at, self._index, action))

    def _read_file(self, name: str, key: str) -> File:
        """Read the file that the step names under `key`, and record it for the run folder."""
        [file] = self._known_files.get((*self._path, key)) or [read_file(self._resolve_path(name), self._place(key))]
        self._plan.files[*self._path, key] = [file]
        return file

    def _resolve_path(self, name: str) -> FilePath:
        return FilePath(name) if name == STANDARD_INPUT else self._source.folder / FilePath(name).expanduser()

    def _checked(self, key: str, look_up: Callable[[], T]) -> T:
        """Call `look_up`, and turn its ValueError into an InputError at the step's `key`."""
        try:
            return look_up()
        except ValueError as error:
            raise InputError(f"{self._place(key)}: {Problem((*self._path, key), str(error))}") from None

    def _within_limit(self, count: Callable[[], None]) -> None:
        """Call `count`, and report its ValueError. A run that has finished before only gets a warning."""
        try:
            count()
        except ValueError as error:
            self._report(str(error), is_warning=self._source.is_stored)

    def _report(self, message: str, is_warning: bool = False) -> None:
        report([Problem(self._path, message, is_warning)], self._source.locate, self._warnings)

    def _place(self, *subpath: str | int) -> str:
        """Return the `file:line` of a field of the current step's action."""
        return self._source.locate((*self._path, *subpath))


def _target(step: steps.Targeted) -> Target:
    return Target(step.target, step.count, step.percent, fresh=step.pick == "fresh")
