"""A teacher's own lesson is given, checked, or refused with an error that says where and why."""

import shutil

import pytest

from schedlab.cli import learn
from schedlab.inputs.errors import InputError
from schedlab.learning.catalog import find_lesson
from schedlab.learning.check import check_lesson
from schedlab.learning.runs import opening_of, prepared
from schedlab.learning.teach import teach
from schedlab.live.opening import Opening
from tests.lab import ROOT

EXAMPLE = ROOT / "examples/lesson"
TEXT = (EXAMPLE / "lesson.md").read_text()


@pytest.fixture
def edited(tmp_path):
    """Returns the path of a copy of the example in which `old` is replaced by `new`."""

    def edited(old, new):
        assert old in TEXT
        folder = shutil.copytree(EXAMPLE, tmp_path / "lesson")
        (folder / "lesson.md").write_bytes(TEXT.replace(old, new).encode())
        return str(folder)

    return edited


def test_the_example_passes_its_check():
    assert check_lesson(find_lesson(str(EXAMPLE)), seeds=2).failures == {}


def test_a_lesson_from_windows_reads_the_same(edited):
    assert find_lesson(edited("\n", "\r\n")).outline == find_lesson(str(EXAMPLE)).outline


def test_control_codes_and_markup_are_shown_as_text(edited, tmp_path, capsys):
    assert teach(find_lesson(edited("Two nodes have", "\x1b[2J [red] {{a.b}}")), tmp_path / "out", asks=False)
    assert "\\x1b[2J [red] {a.b}" in capsys.readouterr().out


def test_the_moment_becomes_the_opening_of_the_live_view():
    lesson = find_lesson(str(EXAMPLE))
    opening = Opening(5.0, "Attempted", "large-0", lesson.outline.title, lesson.outline.moment.text)
    assert opening_of(lesson) == ("spread", opening)


# Each row has the old text, the new text, the line of the error, and a part of the error.
BAD_FILES = {
    "no first separator": ("---\ntitle", "title", 1, "the first line must be ---"),
    "no explanation": ("CPU.\n---\n", "CPU.\n", 42, "the explanation is missing"),
    "broken YAML": ("question: Does", "question: a: Does", 13, ""),
    "an unknown key": ("checks:", "chekcs:", 24, '"checks"'),
    "an unknown key of a run": ("story: large-0", "stroy: large-0", 4, '"story"'),
    "an unknown control run": ("run: single", "run: singel", 9, 'Did you mean "single"?'),
    "an effect of the control run": ("effect: spread", "effect: single", 11, "a run that has the cause"),
    "an unknown figure": ("Running: pods.running", "Running: pods.runing", 12, "pods.running"),
    "a wrong answer without a reason": ("    wrong: A pod", "    # A pod", 15, 'add "wrong:"'),
    "no right answer": ("right: true", "wrong: No.", 14, "no answer is right"),
    "a claim without a comparison": ("running == 2", "running = 2", 22, "is not a claim"),
    "a claim without a run": ("- spread.pods.running", "- pods.running", 22, "names no run"),
    "a claim about an unknown pool": ("spread.pods.running == 2", "spread.pods.byPool.nod == 0", 22, "nod"),
    "a bad setting of a run": ("nodes.0.count=1", "nodes.0.cuont=1", 7, '"count"'),
    "a bad value in a check": ("[2100m, 4]", "[2100m, lots]", 26, "lots"),
    "an unknown placeholder": ("{single.pods.running}", "{singel.pods.running}", 43, 'Did you mean "single"?'),
    "an unclosed placeholder": ("{single.pods.running}", "{single.pods.running", 43, "with both braces"),
    "an unknown event": ("event: Attempted", "event: Atempted", 36, "Attempted"),
    "an unknown field of an event": (
        "try:",
        "measures: {n: {count: Queued, where: {q: a}}}\ntry:",
        28,
        "no such field",
    ),
    "a missing server": ("question:", "serve: none.py\nquestion:", 13, "none.py"),
    "a run name that is a path": ("  single:\n", "  ../single:\n", 5, "lower-case letters"),
}


@pytest.mark.parametrize(("old", "new", "line", "advice"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_refused_before_any_run(edited, old, new, line, advice):
    with pytest.raises(InputError) as error, prepared(find_lesson(edited(old, new))):
        pass
    assert f"lesson.md:{line}:" in str(error.value)
    assert advice in str(error.value)


FALSE_LESSONS = {
    "a false claim": ("running == 2", "running == 7", "but spread.pods.running is 2 (seed 0)"),
    "a claim that fails in one setting": ("[2100m, 4]", "[2]", "(seed 0, timeline.1.load.requests.cpu=2)"),
    "a control that keeps the effect": ("effect: spread.pods.pending == 1", "effect: spread.pods.running > 0", "too"),
    "a wrong answer that is true": ("claim: spread.pods.pending == 0", "claim: spread.seed == 0", "marked wrong"),
    "a false exercise": ("cpu=2]", "cpu=4]", "but spread.pods.pending is 1"),
    "a moment that never comes": ("event: Attempted", "event: Rejected", "the run has no event Rejected"),
    "a count that is always 0": ("question:", "measures: {n: {count: Expired}}\nquestion:", "n is 0 in every run"),
}


@pytest.mark.parametrize(("old", "new", "message"), FALSE_LESSONS.values(), ids=FALSE_LESSONS)
def test_the_check_finds(edited, old, new, message):
    [failure] = check_lesson(find_lesson(edited(old, new)), seeds=1).failures
    assert message in failure


def test_the_check_uses_a_new_seed_each_time(edited):
    failures = check_lesson(find_lesson(edited("spread.pods.running == 2", "spread.seed == 0")), seeds=2).failures
    assert [failure.endswith("(seed 1)") for failure in failures] == [True]


def test_a_student_is_told_of_a_false_claim(edited, tmp_path, capsys):
    assert not teach(find_lesson(edited("running == 2", "running == 7")), tmp_path / "out", asks=False)
    assert "but spread.pods.running is 2" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lesson": "gang"}, 'Did you mean "gangs"'),
        ({"lesson": str(EXAMPLE / "experiment.yaml")}, "Name the lesson's folder"),
        ({"lesson": str(EXAMPLE.parent)}, "lesson.md"),
        ({"lesson": "1", "seeds": 2}, "Add --check"),
        ({"lesson": "1", "check": True, "live": True}, "Remove --live"),
        ({"live": True}, "need a lesson"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        learn(**arguments)
