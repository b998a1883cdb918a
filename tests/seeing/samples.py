from tests.lab import apply, pod, pool, profiles, run_experiment

MARKUP = "</script><img src=x onerror=alert(1)>[red]x[/red]"
RACE = {
    "nodes": [pool(1)],
    "scheduler": {"shards": 2, "watchLag": 1},
    "timeline": [
        apply(0, pod("a", "600m", annotations={"schedlab/shard": "0"})),
        apply(0.5, pod("b", "600m", annotations={"schedlab/shard": "1"})),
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
