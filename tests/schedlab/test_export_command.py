import csv

import schedlab
from tests.lab import ROOT, command

RUN = ROOT / "tests/released/bdb8af6/runs/sim"


def test_export_writes_the_tables_that_load_gives(tmp_path):
    done = command("export", RUN, "--out=tables", cwd=tmp_path)
    assert done.stdout.splitlines() == [f"Wrote tables/{name}.csv" for name in ("pods", "workloads", "nodes", "series")]
    with (tmp_path / "tables/pods.csv").open(newline="") as file:
        names = [row["name"] for row in csv.DictReader(file)]
    assert names
    assert names == [row["name"] for row in schedlab.load(RUN).table("pods")]


def test_export_refuses_a_folder_without_a_run(tmp_path):
    done = command("export", ".", "--out=tables", cwd=tmp_path)
    assert done.returncode == 2
    assert "is not the folder of a finished run" in done.stderr
