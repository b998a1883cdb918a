"""The README's three uses give the answers that it shows."""

import re
import shlex

import pytest

from tests.lab import ROOT, command

BLOCKS = re.findall(r"```console\n\$ schedlab (.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
USES = [block.splitlines() for block in BLOCKS]


def test_the_readme_shows_three_uses():
    assert len(USES) == 3


@pytest.mark.parametrize("use", USES, ids=lambda use: use[0])
def test_a_use_prints_the_lines_shown_in_their_order(tmp_path, use):
    arguments, *shown = use
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    printed = command(*shlex.split(arguments), cwd=tmp_path, stdin="").stdout
    # The README and the terminal break their lines at different places.
    rest = " ".join(printed.split())
    assert shown
    for line in shown:
        assert line in rest
        rest = rest.partition(line)[2]
