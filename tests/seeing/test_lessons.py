"""The built-in lessons are true, and the command gives them."""

import re
import shlex

import pytest

from schedlab.cli import learn
from schedlab.learning.catalog import built_in_names, find_lesson
from schedlab.learning.check import DEFAULT_SEEDS, check_lesson
from schedlab.learning.teach import teach
from tests.lab import ROOT, command

NAMES = list(built_in_names().values())
#: These take too long on five seeds. `make lessons` checks them on five.
LARGE = {"binding", "watch-lag", "rollout", "lost-zone", "gangs", "ordered-pools", "one-rule", "storm"}


@pytest.mark.parametrize("name", NAMES)
def test_every_claim_holds_in_every_setting(name):
    report = check_lesson(find_lesson(name), seeds=1 if name in LARGE else DEFAULT_SEEDS)
    assert report.failures == {}
    assert report.warnings == []


@pytest.mark.parametrize("name", NAMES)
def test_a_lesson_has_checks_a_moment_and_a_checked_exercise(name):
    outline = find_lesson(name).outline
    assert outline.checks
    assert outline.moment
    assert outline.exercise.claims


def test_the_manual_lists_every_lesson():
    rows = re.findall(r"^\| (\d+) \| `([\w-]+)` \|", (ROOT / "docs/lessons.md").read_text(), re.MULTILINE)
    assert {int(number): name for number, name in rows} == built_in_names()


def test_a_question_can_quote_a_figure(tmp_path, capsys):
    assert teach(find_lesson("rollout"), tmp_path / "out", asks=False)
    assert re.search(r"With maxSurge 4, the rollout takes 11\.\ds\.", capsys.readouterr().out)


def test_the_commands_of_the_exercise_work(tmp_path):
    lesson = command("learn", "1", "--out", "my runs", cwd=tmp_path, stdin="b\n")
    assert lesson.returncode == 0
    assert "Right." in lesson.stdout

    lines = re.findall(r"^    schedlab (.*)", lesson.stdout, re.MULTILINE)
    run, story = (command(*shlex.split(line), cwd=tmp_path) for line in lines)
    assert run.returncode == 0
    assert "chose large-0" in story.stdout


def test_the_list_has_each_number_and_name(capsys):
    learn()
    assert "14  one-rule" in capsys.readouterr().out
