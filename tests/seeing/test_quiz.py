"""The quiz answers every input, waits between the parts of a lesson, and lets the student leave."""

import io
import os
import pty
import signal
import subprocess

import pytest

from schedlab.learning.catalog import find_lesson
from schedlab.learning.teach import teach
from tests.lab import COMMAND

STORY = "$ schedlab story"


@pytest.fixture
def take(tmp_path, monkeypatch, capsys):
    """Takes the first lesson with this piped input, and returns the output with all white space made equal."""

    def take(typed, asks=True):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        assert teach(find_lesson("1"), tmp_path / "runs" / "out", asks=asks)
        return " ".join(capsys.readouterr().out.split())

    return take


@pytest.mark.parametrize(
    ("typed", "reply"),
    [
        ("a\n", "Wrong. small-0 has 2 CPU"),
        (" B) \n", "Right. The result: b)"),
        ("c\n", "Wrong. large-0 gets more points"),
        ("d\n", "Wrong. The pod does not tolerate"),
        ("\n", "q quits): The result: b)"),
    ],
)
def test_each_answer_gets_its_own_reply(take, typed, reply):
    assert reply in take(f"{typed}q\n")


def test_input_that_is_no_answer_gets_a_message(take):
    output = take("what?\ne\nab\nb\nq\n")
    assert output.count("That is not one of the answers. Type a, b, c or d") == 3
    assert "Right." in output


def test_the_lesson_waits_before_the_story(take):
    output = take("b\nq\n")
    assert 'Press Enter to see the story of "app"' in output
    assert STORY not in output


def test_quitting_at_the_question_leaves_nothing_behind(take, tmp_path):
    assert "The result" not in take("q\n")
    assert list(tmp_path.iterdir()) == []


def test_the_lesson_goes_on_when_piped_input_ends(take):
    assert "Try this:" in take("")


def test_no_input_reads_nothing(take):
    output = take("q\n", asks=False)
    assert "Try this:" in output
    assert "Press Enter" not in output


@pytest.mark.parametrize(("key", "status"), [("Ctrl-D", 0), ("Ctrl-C", 130)])
def test_a_key_quits_on_a_terminal(tmp_path, key, status):
    keyboard, terminal = pty.openpty()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "learn", "1"], cwd=tmp_path, stdin=terminal, **pipes) as process:
        try:
            shown = b""
            while b"q quits" not in shown:
                more = process.stdout.read1()
                assert more, shown
                shown += more
            if key == "Ctrl-D":
                os.write(keyboard, b"\x04")
            else:
                process.send_signal(signal.SIGINT)
            rest, errors = process.communicate(timeout=60)
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
    assert process.returncode == status
    assert b"Traceback" not in errors
    assert b"The result" not in rest
