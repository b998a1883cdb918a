"""Asks the student for a prediction, and waits for the student between the parts of a lesson."""

import sys

LETTERS = "abcdef"
_QUIT = ("q", "quit", "exit")


class Quit(Exception):
    """The student wants to leave the lesson."""


class Quiz:
    def __init__(self, *, asks: bool) -> None:
        #: This becomes false at the end of input from a file or a pipe, so that a script gets the whole lesson.
        self._asks = asks

    def prediction(self, answers: int) -> int | None:
        """Return the index of the answer that the student chose, or None if the student skipped the question."""
        letters = list(LETTERS[:answers])
        choices = f"{', '.join(letters[:-1])} or {letters[-1]}"
        while typed := self._read(f"Your prediction ({choices}; Enter skips; q quits): "):
            if (letter := typed.strip("(). ")) in letters:
                return letters.index(letter)
            print(f"That is not one of the answers. Type {choices}, and press Enter. To quit, type q.")
        return None

    def pause(self, what_follows: str) -> None:
        self._read(f"Press Enter to see {what_follows} (q quits): ")

    def _read(self, prompt: str) -> str:
        """Return the next line in lower case, or "" if there is no input. Raise Quit if the line asks for that."""
        if not self._asks:
            return ""
        try:
            typed = input(f"\n{prompt}").strip().lower()
        except UnicodeDecodeError:
            return "?"
        except (EOFError, RuntimeError):  # The second is raised if standard input is closed.
            print()
            if sys.stdin and sys.stdin.isatty():  # The student pressed Ctrl-D.
                raise Quit from None
            self._asks = False
            return ""
        if typed in _QUIT:
            raise Quit
        return typed
