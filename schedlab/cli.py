"""This is the command line. Each command imports what it needs, so that all of them start quickly."""

import gc
import os
import sys
import traceback
from enum import IntEnum, StrEnum
from pathlib import Path
from typing import Annotated

import typer

from schedlab import __version__
from schedlab.console import signals
from schedlab.console.streams import protect_streams
from schedlab.inputs.errors import InputError
from schedlab.terminal import print_error, printable, show, show_count, show_run_count, warn
from schedlab_actors.disk import is_disk_full
from schedlab_actors.gc_tuning import collect_garbage_rarely


class Exit(IntEnum):
    OK = 0
    CHECK_FAILED = 1
    BAD_INPUT = 2
    LAB_FAILED = 3
    INTERRUPTED = signals.INTERRUPTED


class RuntimeName(StrEnum):
    SIM = "sim"
    GRPC = "grpc"
    RAY = "ray"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

ExperimentFile = Annotated[
    Path | None,
    typer.Argument(metavar="[FILE]", help="The experiment. Default: ./cluster.yaml, or else the built-in example."),
]
Runtime = Annotated[RuntimeName | None, typer.Option(help="Where the actors run. Default: the file's, or sim.")]
Seed = Annotated[
    int | None, typer.Option(metavar="N", help="The random seed. On sim, the same seed repeats the run exactly.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="a.b=VALUE",
        help="Change a key of the experiment. VALUE is YAML. Name a list item by its index: nodes.0.count=50.",
    ),
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="A new or empty folder. Default: a new one under runs/.")]
Replay = Annotated[
    bool | None,
    typer.Option(
        help="Repeat the run to get the filter and score tables. "
        "Default: only if that is quick and runs none of your plugins."
    ),
]
Seeds = Annotated[
    int,
    typer.Option(metavar="N", min=1, help="Repeat each run with this many seeds, counting up from the file's seed."),
]
Jobs = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="How many runs go in parallel. Default: one for each core.")
]


def _show_version(requested: bool) -> None:
    if requested:
        print(f"schedlab {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A lab for the Kubernetes scheduler. Try `schedlab run`."""


@app.command()
def run(
    file: ExperimentFile = None,
    runtime: Runtime = None,
    seed: Seed = None,
    settings: Settings = None,
    out: Out = None,
    live: Annotated[
        bool,
        typer.Option("--live", help="Run in real time until Ctrl-C, with a web page to watch and control the run."),
    ] = False,
    paused: Annotated[bool, typer.Option("--paused", help="With --live: begin with the clock stopped at 0.")] = False,
) -> None:
    """Run an experiment."""
    from schedlab.console.run_command import load_plan, run_in_terminal
    from schedlab.live.opening import Opening

    if paused and not live:
        raise InputError("--paused: only the live view can resume a paused run. Add --live.")
    plan = load_plan(file, runtime, seed, settings or [], live=live)
    passed = run_in_terminal(plan, out, live=live, opening=Opening() if paused else None)
    raise typer.Exit(Exit.OK if passed else Exit.CHECK_FAILED)


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="A run's folder, or several to compare.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: report.html in the folder, or comparison.html in the first."),
    ] = None,
    replay: Replay = None,
) -> None:
    """Write one HTML page for a run, or for several side by side."""
    from schedlab.pages.report import write_report

    path, notes = write_report(folders, out, replay)
    warn(notes)
    show([(f"Wrote {path}. Open it in a browser: {path.absolute().as_uri()}", "")])


@app.command()
def story(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")],
    name: Annotated[str, typer.Argument(metavar="NAME", help="A pod, a workload or a node.")],
    everything: Annotated[bool, typer.Option("--all", help="Every event, and the detail of every attempt.")] = False,
    replay: Replay = None,
) -> None:
    """Tell the history of a pod, a workload or a node, with causes."""
    from schedlab.analysis.stored_run import StoredRun
    from schedlab.analysis.story_command import story_lines

    show(story_lines(StoredRun(folder), name, full=everything, replay=replay))


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the files go. No file is overwritten.")],
) -> None:
    """Write a run's pods, workloads, nodes and series as CSV files."""
    from schedlab.analysis.export import export_tables

    paths, notes = export_tables(folder, out)
    warn(notes)
    show((f"Wrote {path}", "") for path in paths)


@app.command()
def learn(
    lesson: Annotated[
        str | None,
        typer.Argument(
            metavar="[LESSON]", help="A lesson's name or number, or the path of your own. Default: list the lessons."
        ),
    ] = None,
    no_input: Annotated[
        bool, typer.Option("--no-input", help="Run the whole lesson without asking questions.")
    ] = False,
    out: Out = None,
    live: Annotated[
        bool, typer.Option("--live", help="Open the live view, paused at the moment that the lesson is about.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Test the lesson's claims on several seeds, and in all its checks.")
    ] = False,
    seeds: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="With --check: the number of seeds. Default: 5.")
    ] = None,
) -> None:
    """Learn how the scheduler works: predict, run, and compare."""
    from schedlab.learning.catalog import contents, find_lesson

    if seeds and not check:
        raise InputError("--seeds: only a check uses several seeds. Add --check.")
    if check and (live or out):
        raise InputError("--check shows no run and keeps none. Remove --live and --out.")
    if lesson is None:
        if live or check:
            raise InputError("--live and --check need a lesson. Name one, as in: schedlab learn 1 --live")
        show(contents())
        return

    found = find_lesson(lesson)
    if check:
        from schedlab.learning.check import DEFAULT_SEEDS, check_lesson

        report = check_lesson(found, seeds or DEFAULT_SEEDS, lambda done, total: show_count(done, total, "seeds"))
        warn(report.warnings)
        show(report.lines())
        passed = not report.failures
    elif live:
        from schedlab.console.run_command import run_in_terminal
        from schedlab.learning.runs import opening_of, prepared

        run_name, opening = opening_of(found)
        with prepared(found) as runner:
            warn(runner.warnings)
            passed = run_in_terminal(runner.plan(run_name, live=True), out, live=True, opening=opening)
    else:
        from schedlab.learning.teach import teach

        passed = teach(found, out, asks=not no_input)
    raise typer.Exit(Exit.OK if passed else Exit.CHECK_FAILED)


@app.command()
def serve(
    kubeconfig: Annotated[
        Path, typer.Option(metavar="PATH", help="The kubeconfig to write. It appears when the API is ready.")
    ],
    file: ExperimentFile = None,
    runtime: Runtime = None,
    seed: Seed = None,
    settings: Settings = None,
    out: Out = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port on loopback. Default: a free port.")
    ] = 0,
) -> None:
    """Keep the cluster running in real time, for kubectl, client libraries or your own scheduler."""
    from schedlab.console.run_command import load_plan, run_in_terminal

    plan = load_plan(file, runtime, seed, settings or [], served=True)
    raise typer.Exit(Exit.OK if run_in_terminal(plan, out, kubeconfig=kubeconfig, port=port) else Exit.CHECK_FAILED)


@app.command()
def init() -> None:
    """Write the default cluster.yaml, with comments, as a start for your own experiment."""
    from schedlab.experiment.load import DEFAULT_NAME, default_experiment

    try:
        with open(DEFAULT_NAME, "xb") as file:
            file.write(default_experiment())
    except FileExistsError:
        raise InputError(
            f"{DEFAULT_NAME} already exists, and was not changed. Move or rename it to get a new one."
        ) from None
    except OSError as error:
        if is_disk_full(error):
            Path(DEFAULT_NAME).unlink(missing_ok=True)
        raise InputError(
            f"{DEFAULT_NAME} cannot be written here ({error.strerror}). Change to another folder."
        ) from None
    print(f"Wrote {DEFAULT_NAME}. Edit it, and then run: schedlab run")


@app.command()
def explain(
    files: Annotated[
        list[Path],
        typer.Option(
            "--file",
            "-f",
            metavar="FILE",
            help="Manifests, a dump, a run folder or an experiment; - is standard input.",
        ),
    ],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[POD]", help="Explain only this pod or workload.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A KubeSchedulerConfiguration or a Policy.")
    ] = None,
    output: Annotated[Format, typer.Option("--output", "-o")] = Format.TEXT,
    everything: Annotated[bool, typer.Option("--all", help="Show every pod, every node and every warning.")] = False,
) -> None:
    """Say where each pending pod would be placed, or why it fits on no node."""
    from schedlab.explain import command

    command.explain(files, list(arguments or []), config, in_json=output is Format.JSON, show_all=everything)


@app.command()
def hunt(
    file: ExperimentFile = None,
    runs: Annotated[
        int, typer.Option(metavar="N", min=1, max=1_000_000, help="How many fault schedules to try.")
    ] = 200,
    seed: Annotated[
        int,
        typer.Option(metavar="N", min=-(2**63), max=2**63 - 1, help="The random seed. The same seed repeats the hunt."),
    ] = 0,
    settings: Settings = None,
    out: Out = None,
    jobs: Jobs = None,
    operations: Annotated[bool, typer.Option(help="Also draw losses of power, upgrades, resizes and reclaims.")] = True,
) -> None:
    """Add random faults until a check fails, and write a minimal failing case to failure.yaml."""
    from schedlab.experiment.load import load_experiment
    from schedlab.studies import hunt as hunting
    from schedlab.timeline.plan import make_plan

    plan = make_plan(load_experiment(file, settings or ()))
    warn(plan.source.warnings)
    report = hunting.hunt(
        plan,
        runs=runs,
        seed=seed,
        out=out,
        jobs=jobs,
        on_progress=lambda done: show_run_count(done, runs),
        operations=operations,
    )
    show(hunting.describe(report))
    raise typer.Exit(Exit.CHECK_FAILED if report["finding"] else Exit.OK)


@app.command()
def sweep(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The experiment.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or the folder of a sweep to resume.")],
    vary: Annotated[
        list[str] | None, typer.Option(metavar="a.b=V1,V2", help="A key and its values. Repeat it for a grid.")
    ] = None,
    seeds: Seeds = 1,
    plot: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH",
            help="A figure of the summary to table and plot, as in startup.p99Seconds. Repeat it for more. "
            "A * gives each match.",
        ),
    ] = None,
    settings: Settings = None,
    jobs: Jobs = None,
) -> None:
    """Run a grid of settings, and give each point's mean and confidence interval over its seeds."""
    from schedlab.studies import sweep as sweeping
    from schedlab.studies.study import Study
    from schedlab.studies.sweep_answer import describe

    study = Study(file, settings=settings or [], seeds=seeds, out=out, jobs=jobs, warn=warn, on_slow_start=show_count)
    axes = sweeping.parse_axes(vary or [])
    result = sweeping.sweep(study, axes=axes, figures=plot or [], on_progress=show_run_count)
    show(describe(result, out))
    raise typer.Exit(Exit.OK if all(row["passed"] for row in result.table.rows) else Exit.CHECK_FAILED)


@app.command()
def find(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The experiment. Its `expect` lines are the gates.")],
    vary: Annotated[
        list[str], typer.Option(metavar="a.b=LO..HI", help="One key and its range, as in nodes.0.count=1..40.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or the folder of a search to resume.")],
    seeds: Seeds = 1,
    settings: Settings = None,
    jobs: Jobs = None,
) -> None:
    """Find the value of a setting at which the gates start or stop holding, and write find.json."""
    from schedlab.studies.find import Finder
    from schedlab.studies.find_answer import describe
    from schedlab.studies.ranges import Range
    from schedlab.studies.study import Study

    if len(vary) > 1:
        raise InputError("--vary: find varies one key. Fix the others with --set, or use `schedlab sweep`.")
    finder = Finder(
        Study(file, settings=settings or [], seeds=seeds, out=out, jobs=jobs, warn=warn),
        Range.parse(vary[0]),
        on_progress=show_run_count if sys.stderr.isatty() else lambda done, total: None,
        on_result=lambda line: print(printable(line), file=sys.stderr),
    )
    finder.run()
    show(describe(finder))
    raise typer.Exit(Exit.OK if any(finder.search.results.values()) else Exit.CHECK_FAILED)


@app.command()
def verify(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The experiment.")] = None,
    random: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10_000, help="Generate this many scenarios, in place of FILE.")
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(
            metavar="S", min=-(2**63), max=2**63 - 1, help="The seed of the generated scenarios, or of the experiment."
        ),
    ] = None,
    settings: Settings = None,
    out: Out = None,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="How many scenarios run at once. Default: four for each core."),
    ] = None,
    shrink: Annotated[bool, typer.Option(help="Make the first scenario that differs smaller.")] = True,
) -> None:
    """Play an experiment on the model and with the real scheduler and controllers, and show the first difference."""
    from kube_model.duration import format_duration
    from schedlab.console.run_command import load_plan
    from schedlab.verifying import answer, command

    if (file is None) == (random is None):
        raise InputError("verify takes either a FILE or --random N. Give one of them.")
    if random:
        if settings:
            raise InputError("--set: generated scenarios have no settings to change. Remove it, or give a FILE.")
        report = command.verify_random(
            random,
            seed or 0,
            out=out,
            jobs=jobs or 4 * (os.cpu_count() or 1),
            shrinks=shrink,
            on_progress=lambda done: show_run_count(done, random),
        )
        show(answer.describe_random(report))
    else:
        if jobs or not shrink:
            raise InputError("--jobs and --no-shrink apply only to --random. Remove them.")
        report = command.verify_file(
            load_plan(file, None, seed, settings or []),
            out,
            lambda seconds: print(f"The real side takes {format_duration(seconds)} for each try.", file=sys.stderr),
        )
        show(answer.describe_file(report))
    raise typer.Exit(Exit.OK if report["agree"] else Exit.CHECK_FAILED)


@app.command()
def calibrate(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The capacity file to write. It must be new.")],
) -> None:
    """Measure the real control plane on this machine, and write a file for apiserver.capacity."""
    from schedlab.calibrating import command

    capacity = command.calibrate(
        out, lambda done: print(f"Round {done} of up to {command.MAX_ROUNDS} is done.", file=sys.stderr)
    )
    show(command.describe(capacity, out))


ray_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(ray_app, name="ray", help="Manage a private Ray cluster on this machine, which stays up between runs.")


@ray_app.command("up")
def ray_up(
    nodes: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=16, help="How many Ray nodes to start. Default: 2.")
    ] = None,
) -> None:
    """Start the cluster, on loopback. `ray.address: lab` joins it."""
    from schedlab.console import ray_command

    ray_command.up(nodes)


@ray_app.command("status")
def ray_status() -> None:
    """Say whether the cluster is up, and list its nodes. The exit status is 1 if it is not up."""
    from schedlab.console import ray_command

    raise typer.Exit(Exit.OK if ray_command.status() else Exit.CHECK_FAILED)


@ray_app.command("down")
def ray_down() -> None:
    """End the processes that `up` has started, and no others."""
    from schedlab.console import ray_command

    ray_command.down()


def main() -> None:
    # NumPy would start a thread for each core, and schedlab does not use them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    protect_streams()
    signals.interrupt_on_signals()
    collect_garbage_rarely()  # Imports and input also make many objects and little garbage.
    try:
        try:
            app(prog_name="schedlab")
        finally:
            print(end="", flush=True)  # An error of standard output shows only now.
    except KeyboardInterrupt:
        sys.exit(Exit.INTERRUPTED)
    except InputError as error:
        print_error("error", str(error))
        sys.exit(Exit.LAB_FAILED if is_disk_full(error.__context__) else Exit.BAD_INPUT)
    except Exception as error:
        sys.exit(_report_failure(error))
    finally:
        gc.freeze()  # Without this, collecting a large run's objects would add seconds to the exit.


def _report_failure(error: Exception) -> Exit:
    """Print an error that bad input did not cause, and return the exit status for it."""
    from schedlab_actors.runtime import Interrupted, RuntimeFailed

    if isinstance(error, Interrupted):
        if error.args:
            print_error("stopped", str(error))
        return Exit.INTERRUPTED
    if isinstance(error, OSError) and is_disk_full(error):
        what = error.filename or "a file"
        print_error(
            "error", f"{what} cannot be written: {error.strerror}. The results are incomplete. Free some space."
        )
        return Exit.LAB_FAILED
    detail = str(error) if isinstance(error, RuntimeFailed | OSError) else "".join(traceback.format_exception(error))
    print(printable(f"error: the lab itself failed: {detail.rstrip()}"), file=sys.stderr)
    return Exit.LAB_FAILED
