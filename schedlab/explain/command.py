"""Implements `schedlab explain`."""

import json
from pathlib import Path

from schedlab.explain.output import as_json, as_text
from schedlab.explain.questions import pending_pods, pod_named
from schedlab.explain.reading import is_run_folder, read_snapshot
from schedlab.inputs.folders import is_cluster_info_folder
from schedlab.terminal import show, warn


def explain(files: list[Path], arguments: list[str], config: Path | None, *, in_json: bool, show_all: bool) -> None:
    # A shell expands `-f *.yaml` to one -f option and many arguments. So only the last argument can be a pod's name.
    name = arguments.pop() if arguments and not _is_input_path(arguments[-1]) else ""
    warnings: list[str] = []
    snapshot = read_snapshot([*files, *map(Path, arguments)], config, warnings)
    pods = [pod_named(snapshot, name)] if name else pending_pods(snapshot)
    if pods and not snapshot.cache.nodes.count:
        warnings.append(
            "there are no nodes in these files. Add -f cluster.yaml, or the output of `kubectl get nodes -o yaml`."
        )
    if in_json:
        answers = [json.dumps(as_json(snapshot.answer(pod))) for pod in pods]
        lines = [("[" + ",".join(f"\n{answer}" for answer in answers) + "\n]", "")]
    elif pods:
        lines = list(as_text(snapshot, pods, show_all))
    elif snapshot.pods:
        lines = [("No pod is pending. Name one to see how it would be placed.", "")]
    else:
        lines = [("These files have no pod, and no workload that would get one here.", "")]
    warn(warnings, show_all=show_all, advice="To see them all, add --all.")
    if in_json:
        print(lines[0][0])
    else:
        show(lines)


def _is_input_path(argument: str) -> bool:
    """Return whether the argument names a YAML file, a JSON file, a run folder or the folder of a dump."""
    path = Path(argument)
    is_folder = bool(argument) and (is_run_folder(path) or is_cluster_info_folder(path))
    return is_folder or argument.endswith((".yaml", ".yml", ".json"))
