"""Plans the requests that apply manifests and restore dumps, and collects the warnings about them."""

from collections.abc import Callable, Iterator

from apiserver_fake.bootstrap import STANDARD_CLASS
from kube_model import api
from kube_model.held import HELD, held_states
from kube_model.objects import annotations_of, key_of, with_metadata, without
from kube_model.pod import MIRROR
from schedlab.experiment.load import Source
from schedlab.inputs import dumps
from schedlab.inputs.dump_gaps import dump_gaps
from schedlab.inputs.errors import InputError, report
from schedlab.inputs.held import held_warnings, with_held_states
from schedlab.inputs.manifests import Manifest
from schedlab.inputs.unmodelled import UnmodelledWarnings, without_controller
from schedlab.timeline.actions import Send
from schedlab.timeline.demand import Demands
from schedlab.timeline.inventory import Inventory
from schedlab.timeline.limits import Totals
from schedlab.timeline.lint import lint_manifest
from schedlab.timeline.references import References


class Applier:
    def __init__(self, source: Source, inventory: Inventory, schedule: Callable[[Send, float | None], None]) -> None:
        """`schedule` adds a request to the current step, at this time or else at the step's own."""
        self._source = source
        self._warnings = source.warnings
        self._inventory = inventory
        self._schedule = schedule
        self._unmodelled = UnmodelledWarnings()
        self._references = References()
        self._everything: list[Manifest] = []
        self.demands = Demands()
        self.totals = Totals()
        #: The kinds and keys of the nodes and claims whose held state `heal: all` ends.
        self.healable: list[tuple[str, str]] = []
        self.static_pods: set[str] = set()

    def apply_all(self, manifests: list[Manifest], place: str) -> list[Manifest]:
        """Restore the dumped objects of one step, and apply the others. Return the restored ones."""
        manifests = [self._unless_existing(manifest) for manifest in with_held_states(manifests)]
        self._warnings.extend([*without_controller(manifests), *held_warnings(manifests)])
        self._everything += manifests
        self.healable += [
            (each.kind, each.key) for each in manifests if each.kind != "Pod" and held_states(each.object)
        ]
        dumped, written = dumps.dumped_and_written(manifests)
        if dumped:
            # A RuntimeClass that comes with a dump must exist before the dump's controllers create pods.
            for manifest in written:
                if manifest.kind == "RuntimeClass":
                    self.apply(manifest)
            written = [manifest for manifest in written if manifest.kind != "RuntimeClass"]
            self._restore(dumped, place)
        for manifest in written:
            self.apply(manifest)
        return dumped

    def apply(self, manifest: Manifest, at: float | None = None, lint: bool = True) -> None:
        self._count(manifest)
        self.ensure_namespace(manifest)
        last_applied = self._inventory.add(manifest.kind, manifest.object)
        if lint:
            self.lint(manifest)
        self._schedule(Send(api.Apply(manifest.object, last_applied), lambda: manifest.locate(())), at)

    def ensure_namespace(self, manifest: Manifest) -> None:
        namespace = manifest.object["metadata"].get("namespace")
        if namespace and namespace not in self._inventory.objects["Namespace"]:
            if not dumps.is_dumped(manifest):
                place = manifest.locate(("metadata", "namespace"))
                self._warnings.append(f'{place}: there is no namespace "{namespace}", so it is created.')
            self.create_namespace(namespace)

    def create_namespace(self, name: str) -> None:
        if name not in self._inventory.objects["Namespace"]:
            obj = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            self._schedule(Send(api.Apply(obj, self._inventory.add("Namespace", obj))), None)

    def lint(self, manifest: Manifest) -> None:
        self.demands.add_manifest(manifest)
        self._unmodelled.add(manifest)
        if not dumps.is_dumped(manifest):
            self._references.add(manifest)
        problems = lint_manifest(manifest.object, self._source, self._inventory)
        report(problems, manifest.locate, self._warnings, f"{manifest.title}: ")

    def take_warnings(self) -> Iterator[str]:
        """Yield the warnings that sum up the manifests of all the steps since the last call."""
        manifests, self._everything = self._everything, []
        yield from dump_gaps(manifests, for_run=True)
        yield from self._unmodelled.take()
        yield from self._references.take(self._inventory.has)

    def _unless_existing(self, manifest: Manifest) -> Manifest:
        """An object that already exists keeps its own status, so it cannot hold the state of the manifest."""
        if not held_states(manifest.object) or not self._inventory.has(manifest.kind, manifest.key):
            return manifest
        problem = "this exists already, so it does not get the state that its status shows."
        self._warnings.append(f"{manifest.locate(('status',))}: {manifest.title}: {problem}")
        obj = with_metadata(manifest.object, annotations=without(annotations_of(manifest.object), HELD))
        return Manifest(obj, manifest.locate)

    def _count(self, manifest: Manifest) -> None:
        try:
            self.totals.add_manifest(manifest, len(self._inventory.targets["node"]))
        except ValueError as error:
            if not self._source.is_stored:
                raise InputError(f"{manifest.locate(('spec',))}: {manifest.title}: {error}") from None

    def _restore(self, dumped: list[Manifest], place: str) -> None:
        """Restore objects from a dump with their uids and statuses."""
        for manifest in dumped:
            self._inventory.add(manifest.kind, manifest.object, applied=False)
            if MIRROR in annotations_of(manifest.object):
                self.static_pods.add(manifest.key)
        if dumps.has_storage_classes(dumped):
            self._schedule(Send(api.Patch("StorageClass", STANDARD_CLASS, dumps.NOT_DEFAULT)), None)
        for implied in dumps.implied_classes(dumped):
            kind, name = implied["kind"], key_of(implied)
            if not self._inventory.has(kind, name):
                self._warnings.append(f'{place}: the dump lacks {kind} "{name}", so it is rebuilt from its pods.')
                self._schedule(Send(api.Apply(implied, self._inventory.add(kind, implied))), None)
        for manifest in dumped:
            self._count(manifest)
            self.ensure_namespace(manifest)
            self.lint(manifest)
        self._schedule(Send(api.Restore(dumps.objects_to_restore(dumped))), None)
