import csv
import json
import re
import statistics
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import schedlab
from schedlab.studies.means import Estimate, critical_t
from schedlab.studies.plot import write_plot
from tests.lab import ROOT, apply, command, pod, pool

RACE = {
    "nodes": [pool(10, cpu=2)],
    "scheduler": {"watchLag": "1s"},
    "timeline": [{"load": {"name": "web", "replicas": 19, "requests": {"cpu": 1}}}],
}
SVG = "{http://www.w3.org/2000/svg}"


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def summary_times(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("runs/*/summary.json")}


@pytest.fixture
def sweep(tmp_path):
    def run(experiment, *options):
        (tmp_path / "e.yaml").write_text(json.dumps(experiment))
        return command("sweep", "e.yaml", "--out=out", "--jobs=1", *options, cwd=tmp_path)

    return run


@pytest.mark.parametrize(("degrees", "want"), [(1, 12.7062), (2, 4.3027), (4, 2.7764), (30, 2.0423), (99_999, 1.96)])
def test_students_t_agrees_with_the_printed_tables(degrees, want):
    assert critical_t(degrees) == pytest.approx(want, abs=1e-4)


ESTIMATES = {
    "one seed has no interval": ([3], (3, None, 1, 1)),
    "equal values have an interval of no width": ([0.1, 0.1, 0.1], (0.1, 0, 3, 3)),
    "a null is left out": ([1, None, 3], (2, pytest.approx(12.7062, abs=1e-4), 2, 3)),
    "only nulls give no mean": ([None, None], (None, None, 0, 2)),
}


@pytest.mark.parametrize(("values", "want"), ESTIMATES.values(), ids=ESTIMATES)
def test_estimates(values, want):
    assert Estimate.of(values) == want


def test_the_table_the_file_and_the_plot_have_the_interval(sweep, tmp_path):
    done = sweep(RACE, "--vary=scheduler.shards=1,4", "--seeds=5", "--plot=kubelet.rejected")
    values = [int(row["kubelet.rejected"]) for row in read_csv(tmp_path / "out/sweep.csv")[5:]]
    mean, margin = statistics.mean(values), 2.776445 * statistics.stdev(values) / 5**0.5
    assert margin > 0
    row = read_csv(tmp_path / "out/means.csv")[1]
    assert (row["scheduler.shards"], row["figure"]) == ("4", "kubelet.rejected")
    assert [float(row[key]) for key in ("low95", "mean", "high95")] == pytest.approx(
        [mean - margin, mean, mean + margin], abs=1e-4
    )
    assert re.search(rf"4 +5 of 5 +{mean:.4g} ± {margin:.2g}\n", done.stdout)
    [band] = ElementTree.parse(tmp_path / "out/sweep.svg").iter(f"{SVG}polygon")
    _, high, low, zero = (float(point.split(",")[1]) for point in band.get("points").split())
    assert (zero - low) / (zero - high) == pytest.approx(max(0, mean - margin) / (mean + margin), abs=0.01)


def test_the_plot_has_a_gap_where_there_is_no_value_and_marks_a_partial_mean(tmp_path):
    estimates = [Estimate.of(values) for values in ([1, 2], [None, None], [3, None])]
    write_plot(tmp_path / "p.svg", {"x": list("abc")}, [{"x": x} for x in "abc"], {"figure": estimates})
    plot = ElementTree.parse(tmp_path / "p.svg")
    assert len(list(plot.iter(f"{SVG}polyline"))) == 2
    assert [circle.get("fill") == "white" for circle in plot.iter(f"{SVG}circle")] == [False, True]


def test_another_plot_repeats_no_run_and_a_wildcard_gives_each_match(sweep, tmp_path):
    vary = "--vary=timeline.0.load.deployments=1,2"
    assert "startup.p99Seconds" in sweep(RACE, vary).stdout
    written = summary_times(tmp_path / "out")
    sweep(RACE, vary, "--plot=workloads.*.desired")
    assert summary_times(tmp_path / "out") == written
    assert [(row["figure"], row["mean"], row["low95"]) for row in read_csv(tmp_path / "out/means.csv")] == [
        ("workloads.default/web-0.desired", "19.0", ""),
        ("workloads.default/web-0.desired", "19.0", ""),
        ("workloads.default/web-1.desired", "", ""),
        ("workloads.default/web-1.desired", "19.0", ""),
    ]


@pytest.mark.parametrize(
    ("path", "nearest"),
    [("startup.p99Second", "startup.p99Seconds"), ("workloads.default/wbe-0.secondsDown", "default/web-0")],
)
def test_a_misspelt_figure_is_refused_before_any_run(sweep, tmp_path, path, nearest):
    done = sweep(RACE, f"--plot={path}")
    assert done.returncode == 2
    assert f'{nearest}"?' in done.stderr
    assert not (tmp_path / "out").exists()


def test_the_columns_and_the_plot_are_bounded_and_say_so(sweep, tmp_path):
    done = sweep({"nodes": [pool()], "timeline": [{"load": {"deployments": 25}}]}, "--plot=workloads.*.serving")
    [row] = read_csv(tmp_path / "out/sweep.csv")
    assert sum(column.endswith(".secondsDown") for column in row) == 20
    assert len(read_csv(tmp_path / "out/means.csv")) == 25
    assert len(list(ElementTree.parse(tmp_path / "out/sweep.svg").iter(f"{SVG}circle"))) == 12
    assert "has 25 matches" in done.stdout
    assert "only 20 names under workloads" in done.stdout


def test_a_figure_that_an_earlier_release_did_not_record_is_not_zero(sweep, tmp_path):
    sweep(RACE)
    [summary] = summary_times(tmp_path / "out")
    summary.write_bytes((ROOT / "tests/released/bdb8af6/runs/sim/summary.json").read_bytes())
    done = sweep(RACE, "--seeds=2", "--plot=waits.room")
    old, new = read_csv(tmp_path / "out/sweep.csv")
    for column in ("pods.ready", "startup.unfinished", "waits.room", "bottleneck", "workloads.default/web-0.desired"):
        assert old[column] == ""
        assert new[column] != ""
    assert "(1 of 2 seeds)" in done.stdout
    assert "An earlier schedlab made 1 of the runs" in done.stdout


def test_a_run_that_ended_in_an_error_is_left_out_of_the_means(sweep, tmp_path):
    steps = [apply(0, pod("a")), apply(10, pod("a", schedulerName="other"))]
    done = sweep({"nodes": [pool()], "timeline": steps}, "--vary=duration=5s,20s", "--plot=pods.running")
    assert [row["mean"] for row in read_csv(tmp_path / "out/means.csv")] == ["1.0", ""]
    assert "1 run ended in an error" in done.stdout


def test_python_gets_the_rows_of_the_file_with_real_values(tmp_path):
    vary = {"scheduler.shards": np.array([1, 4]), "scheduler.cycleTime": ["1ms"], "nodes.0.labels.a": ["1"]}
    rows = schedlab.sweep(RACE, vary=vary, settings={"seed": 7}, out=tmp_path / "out", jobs=1)
    assert [[row[key] for key in (*vary, "seed", "pods.running", "passed")] for row in rows] == [
        [1, "1ms", "1", 7, 19, True],
        [4, "1ms", "1", 7, 19, True],
    ]
    in_file = read_csv(tmp_path / "out/sweep.csv")
    assert [list(row) for row in rows] == [list(row) for row in in_file]
    assert in_file[0]["scheduler.cycleTime"] == "1ms"
    assert rows[0]["kubelet.rejectedBy.OutOfcpu"] == 0
    assert schedlab.run(tmp_path / "out" / rows[1]["run"]).digest == rows[1]["digest"]


def test_a_script_needs_no_main_guard_and_nothing_is_printed_or_left(tmp_path):
    experiment = RACE | {"timeline": [{"load": {"namespace": "gives-a-warning"}}]}
    script = f"import schedlab\nprint([row['seed'] for row in schedlab.sweep({experiment}, seeds=2, jobs=2)])"
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("[0, 1]\n", "")
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]


async def test_a_sweep_works_inside_a_running_loop():
    [row] = schedlab.sweep(RACE)
    assert (row["pods.running"], row["run"]) == (19, None)


@pytest.mark.parametrize(
    "arguments",
    [{"vary": {"seed": []}}, {"vary": {"seed": 1}}, {"vary": {"runtime": "sim"}}, {"seeds": 0}, {"seeds": [1, 2]}],
    ids=str,
)
def test_bad_arguments_raise(arguments):
    with pytest.raises(schedlab.InputError, match=r"a list of values|not a count"):
        schedlab.sweep(RACE, **arguments)
