import importlib

import pytest

from tests.lab import ROOT


@pytest.fixture
def benchmark_module(monkeypatch, tmp_path):
    """Import a file of benchmarks/, as its scripts do. A row reads and writes in the current folder."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.chdir(tmp_path)
    return importlib.import_module


@pytest.fixture
def rows(benchmark_module):
    return {row.name: row for row in benchmark_module("growth_table").ROWS}
