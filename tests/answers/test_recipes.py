"""The recipes of docs/answers.md give the output that the page shows."""

import re
import shlex

import pytest

from tests.lab import ROOT, command

BLOCKS = re.findall(r"```console\n(.*?)```", (ROOT / "docs/answers.md").read_text(), re.DOTALL)
RECIPES = [recipe.splitlines() for block in BLOCKS for recipe in block.split("$ schedlab ")[1:]]


def test_the_page_has_its_recipes():
    assert len(RECIPES) == 4


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe[0])
def test_a_recipe_prints_what_the_page_shows(tmp_path, recipe):
    arguments, *shown = recipe
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    printed = command(*shlex.split(arguments), cwd=tmp_path).stdout
    assert printed.startswith(shown[0].removesuffix(" ..."))
    assert [line for line in shown if line.removesuffix(" ...") not in printed] == []
