"""Runs an experiment for the commands `run` and `serve`."""

import contextlib
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from schedlab.console.display import print_forks, print_outcome, progress
from schedlab.console.signals import signals_held
from schedlab.experiment.load import load_experiment
from schedlab.inputs.errors import InputError
from schedlab.live.opening import Opening
from schedlab.running.observer import RunObserver
from schedlab.session import Outcome, Session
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
    """Run the plan, show its progress and its outcome, and return whether it passed.

    With an `opening`, the live view begins paused.
    """
    if opening and plan.why_clock_is_fixed:
        raise InputError(
            f"this run cannot begin paused. {plan.why_clock_is_fixed} "
            "Use plain sim, without real components and `mqtt`."
        )
    if live and not plan.why_clock_is_fixed:
        from schedlab.live.player import Player  # This is slow to import.

        player = Player(plan, out, opening)
        return _show_run(player.session, lambda: player.run(_print_address), player.quit)

    interactive = live or kubeconfig is not None
    printed_warnings = len(plan.source.warnings)
    session = Session(plan, out, until_stopped=interactive)
    warn(plan.source.warnings[printed_warnings:])

    def run() -> list[Outcome]:
        if interactive:
            from schedlab.live.view import LiveView  # This is slow to import.

            session.observers.append(LiveView(session, _print_address))
        if kubeconfig:
            session.observers.append(_kubernetes_api(session, kubeconfig, port))
        return [session.finish()]

    return _show_run(session, run, session.interrupt)


def _show_run(session: Session, run: Callable[[], list[Outcome]], stop: Callable[[], None]) -> bool:
    """`run` returns the outcome of the session, and then those of its forks."""
    display = contextlib.ExitStack()

    def abandon() -> None:
        display.close()
        print_outcome(session.abandon())

    # Nothing is written before this point, so a signal can never leave a half-made folder.
    with signals_held(stop, abandon):
        with display:
            display.enter_context(progress(session))
            outcome, *forks = outcomes = run()
        print_outcome(outcome)
        print_forks(outcome, forks)
        warn(known_differences_in(outcome.summary))
    if error := next((each.error for each in outcomes if each.error), None):
        raise error
    return all(each.passed for each in outcomes)


def _print_address(address: str) -> None:
    print(f"The live view, until Ctrl-C: {address}", file=sys.stderr, flush=True)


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
