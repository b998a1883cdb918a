"""Runs the example notebook in a real Jupyter kernel, and the example of the manual."""

import re

import nbformat
from nbclient import NotebookClient

from tests.lab import ROOT


def test_the_example_notebook_shows_what_its_text_says(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.read(ROOT / "examples/classroom.ipynb", as_version=4)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    printed = "".join(output.get("text", "") for output in outputs)
    assert printed.index("assumed first on large-0") < printed.index("sent the bind request")
    assert "shard 1 believes ['default/second'], and the API server has ['default/first', 'default/second']" in printed
    assert "Pods rejected: 1 with the lag, and 0 without it." in printed
    shown = [output.data for output in outputs if "data" in output]
    assert [data["text/html"].count("<svg") for data in shown if "text/html" in data] == [3, 3]
    assert shown[-1]["text/plain"] == "True"


def test_the_example_of_the_manual_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    [example] = re.findall(r"```python\n(with schedlab.Session.*?)```", (ROOT / "docs/automation.md").read_text(), re.S)
    exec(f"import schedlab\n{example}", {})
    with_lag, without_lag = map(int, capsys.readouterr().out.splitlines()[-1].split())
    assert with_lag > without_lag
