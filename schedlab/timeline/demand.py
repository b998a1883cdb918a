"""Warns about a HorizontalPodAutoscaler that has no demand to follow, and about a demand that none follows."""

from collections.abc import Callable, Iterator

from kube_model.cpu_usage import cpu_demand, scale_target
from kube_model.kinds import HPA, SCALABLE, has_retired_version
from kube_model.shapes import suggest
from schedlab.inputs.manifests import Manifest


class Demands:
    def __init__(self) -> None:
        self._autoscalers: dict[str, Manifest] = {}
        #: These have the kinds and keys of workloads. The second has the place of each one's first `demand` step.
        self._annotated: set[tuple[str, str]] = set()
        self._from_steps: dict[tuple[str, str], str] = {}

    def add_manifest(self, manifest: Manifest) -> None:
        obj = manifest.object
        if manifest.kind == HPA and not has_retired_version(obj):
            self._autoscalers[manifest.key] = manifest
        elif manifest.kind in SCALABLE and cpu_demand(obj) is not None:
            self._annotated.add((manifest.kind, manifest.key))

    def add_step(self, deployment: str, place: str) -> None:
        self._from_steps.setdefault(("Deployment", deployment), place)

    def warnings(self, keys_of: Callable[[str], list[str]]) -> Iterator[str]:
        """`keys_of` gives the keys of the objects of a kind that the timeline creates."""
        followed = set()
        for manifest in self._autoscalers.values():
            kind, key = target = scale_target(manifest.object)
            followed.add(target)
            name = key.partition("/")[2]
            if kind not in SCALABLE:
                message = (
                    f"the lab scales only a {', a '.join(SCALABLE[:-1])} or a {SCALABLE[-1]}, so this does nothing."
                )
            elif key not in (keys := keys_of(kind)):
                advice = suggest(name, [other.partition("/")[2] for other in keys]) if keys else "Create it."
                message = f'no step creates a {kind} "{name}" in this namespace. {advice}'
            elif target in self._annotated or target in self._from_steps:
                continue
            else:
                message = f"{name} has no CPU demand, so it is only kept within its bounds. Add a `demand` step."
            place = manifest.locate(("spec", "scaleTargetRef"))
            yield f"{place}: {HPA} {manifest.object['metadata']['name']}: {message}"
        for (_, key), place in self._from_steps.items():
            if ("Deployment", key) not in followed:
                yield f"{place}: no {HPA} scales {key}, so only `kubectl top` shows this demand. Apply one."
