"""The settings of a run that its summary needs, since the trace does not hold them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from schedlab.state.workload import Workload

#: In `RunSettings.lags`, this key stands for every kubelet.
KUBELETS = "kubelets"


@dataclass(frozen=True)
class RunSettings:
    #: This has the names of the lab's own shards, or the name that stands for an external scheduler.
    shards: Sequence[str] = ()
    #: This is false if the trace does not tell how long cycles took and when clients met their rate limits.
    waits_are_traced: bool = True
    has_external_scheduler: bool = False
    has_real_components: bool = False
    #: This has the longest watch lag of each shard, of the controllers and of KUBELETS, in seconds.
    lags: Mapping[str, float] = field(default_factory=dict)
    #: This has the text of each setting that can be a bottleneck, by its path in the experiment.
    values: Mapping[str, str] = field(default_factory=dict)
    #: This has the most pods a second that each throughput limit lets pass, by its path. An unlimited one is absent.
    rates: Mapping[str, float] = field(default_factory=dict)
    #: This maps the name of each pool to the text of its `podStartup`, and of the other pools' that are equal to it.
    pod_startups: Mapping[str, str] = field(default_factory=dict)
    #: This maps the key of each Deployment of a `load` step to the step's name. It grows if steps are added.
    loads: Mapping[str, str] = field(default_factory=dict)

    def load_of(self, workload: Workload | None) -> str:
        """Return the name of the `load` step that made a workload, or ""."""
        return self.loads.get(workload.key, "") if workload and workload.kind == "Deployment" else ""
