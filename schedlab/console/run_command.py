"""Runs an experiment for the commands `run` and `serve`."""

import contextlib
import shlex
import sys
from pathlib import Path

from schedlab.console.display import print_outcome, progress
from schedlab.console.signals import signals_held
from schedlab.experiment.load import load_experiment
from schedlab.live.opening import Opening
from schedlab.running.observer import RunObserver
from schedlab.session import Session
from schedlab.summary.known_differences import known_differences_in
from schedlab.terminal import printable, warn
from schedlab.timeline.plan import Plan, make_plan


def load_plan(
    file: Path | None,
    runtime: str | None,
    seed: int | None,
    settings: list[str],
    *,
    live: bool = False,
    served: bool = False,
) -> Plan:
    """Read and check the experiment, and print its warnings."""
    flags = [f"{key}={value}" for key, value in (("runtime", runtime), ("seed", seed)) if value is not None]
    source = load_experiment(file, [*settings, *flags])
    plan = make_plan(source, live=live, served=served)
    if source.experiment.ray.address == "lab" and source.experiment.runtime != "ray":
        place = source.locate(("ray", "address"))
        source.warnings.append(
            f"{place}: a single run uses the Ray cluster only with the runtime ray. Add --runtime ray."
        )
    warn(source.warnings, advice="The run's summary.json has them all.")
    return plan


def run_in_terminal(
    plan: Plan,
    out: Path | None,
    *,
    live: bool = False,
    opening: Opening | None = None,
    kubeconfig: Path | None = None,
    port: int = 0,
) -> bool:
    """Run the plan, show its progress and its outcome, and return whether it passed."""
    interactive = live or kubeconfig is not None
    printed_warnings = len(plan.source.warnings)
    session = Session(plan, out, until_stopped=interactive)
    warn(plan.source.warnings[printed_warnings:])
    display = contextlib.ExitStack()

    def abandon() -> None:
        display.close()
        print_outcome(session.abandon())

    # Nothing is written before this point, so a signal can never leave a half-made folder.
    with signals_held(session.interrupt, abandon):
        if interactive:
            session.observers.append(_live_view(session))
        if kubeconfig:
            session.observers.append(_kubernetes_api(session, kubeconfig, port))
        with display:
            display.enter_context(progress(session))
            outcome = session.finish()
        print_outcome(outcome)
        warn(known_differences_in(outcome.summary))
    if outcome.error:
        raise outcome.error
    return outcome.passed


def _live_view(session: Session) -> RunObserver:
    from schedlab.live.view import LiveView  # This is slow to import.

    def print_address(address: str) -> None:
        print(f"The live view, until Ctrl-C: {address}", file=sys.stderr, flush=True)

    return LiveView(session, print_address)


def _kubernetes_api(session: Session, kubeconfig: Path, port: int) -> RunObserver:
    from schedlab.live.kubernetes import KubernetesApi  # This is slow to import.

    path = str(kubeconfig.absolute())
    lines = ["The cluster is up, until Ctrl-C. In another terminal:", f"  export KUBECONFIG={shlex.quote(path)}"]
    if not session.experiment.scheduler.shards:
        lines += [
            f"  kube-scheduler --kubeconfig={shlex.quote(f'{path}.scheduler')} --secure-port=0 "
            "--kube-api-content-type=application/json"
        ]
    return KubernetesApi(
        session, kubeconfig, port, lambda: print(printable("\n".join(lines)), file=sys.stderr, flush=True)
    )
