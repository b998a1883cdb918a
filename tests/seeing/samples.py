from tests.lab import apply, pod, pool, profiles, run_experiment, thing

MARKUP = "</script><img src=x onerror=alert(1)>[red]x[/red]"
RACE = {
    "nodes": [pool(1)],
    "scheduler": {"shards": 2, "watchLag": 1},
    "timeline": [
        apply(0, pod("a", "600m", annotations={"schedlab/shard": "0"})),
        apply(0.5, pod("b", "600m", annotations={"schedlab/shard": "1"})),
    ],
}
#: web-0 lives only in zone a, which is down from 60 s to 200 s. safe-0 lives in zone b.
OUTAGE = {
    "duration": 300,
    "nodes": [pool(4, cpu=4, zones=["a", "b"])],
    "timeline": [
        {"load": {"name": "safe", "replicas": 2, "spec": {"nodeSelector": {"topology.kubernetes.io/zone": "b"}}}},
        {"load": {"name": "web", "replicas": 4, "spec": {"nodeSelector": {"topology.kubernetes.io/zone": "a"}}}},
        {"at": 20, "scale": {"deployment": "web-0", "replicas": 6}},
        {"at": 60, "fault": {"kind": "crash", "target": "zone/a", "for": 140}},
    ],
}
QUOTA = {
    "nodes": [pool(2)],
    "timeline": [
        apply(
            0,
            thing("v1", "Namespace", "team"),
            thing("v1", "ResourceQuota", "small", namespace="team", spec={"hard": {"pods": "1"}}),
        ),
        {"at": 1, "load": {"name": "shop", "namespace": "team", "deployments": 7, "replicas": 3}},
    ],
}


def with_markup(tmp_path, name="out"):
    """A run in which a plugin quotes a pod's annotation."""
    (tmp_path / "quote.py").write_text(
        "from schedlab import Rejection\n"
        "class Quote:\n"
        "    def filter(self, pod, node):\n"
        "        return Rejection(pod.annotations['note'])\n"
    )
    config = profiles({"plugins": {"multiPoint": {"enabled": [{"name": "quote.py:Quote"}]}}})
    timeline = [apply(0, pod("noted", annotations={"note": MARKUP + "\x1b[2J"}))]
    return run_experiment(
        tmp_path, tmp_path / name, nodes=[pool(1)], scheduler={"config": config}, timeline=timeline
    ).folder
