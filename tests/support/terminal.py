"""The interactive shell, on a pseudo-terminal."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager

import pexpect

from tests.support.lakemoor import Lakemoor

COLUMNS, LINES = 100, 40

# The line editor turns bracketed paste on for each line, which marks a prompt whatever its text.
_EDITING, _ACCEPTED = "\x1b[?2004h", "\x1b[?2004l"
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Terminal:
    def __init__(self, process: pexpect.spawn) -> None:
        self._process = process

    def type(self, keys: str) -> None:
        self._process.send(keys)

    def submit(self, keys: str) -> None:
        """Ends the line, and does not wait for the answer."""
        self.type(f"{keys}\r")
        self._process.expect_exact(_ACCEPTED)

    def enter(self, keys: str) -> str:
        """Ends the line, and returns what is printed before the next prompt."""
        self.submit(keys)
        return self.until_prompt()

    def until(self, text: str) -> str:
        self._process.expect_exact(text)
        return _ESCAPES.sub("", self._process.before)

    def until_prompt(self) -> str:
        return self.until(_EDITING)

    def until_progress(self) -> None:
        """Waits for the running time that a long query shows."""
        self._process.expect(r"\d ?s\b")

    def interrupt(self) -> str:
        self._process.sendintr()
        return self.until_prompt()

    def quit(self) -> int:
        """Presses Ctrl-D, and returns the exit status."""
        self._process.sendeof()
        self._process.expect(pexpect.EOF)
        return self._process.wait()


@contextmanager
def open_terminal(lakemoor: Lakemoor) -> Iterator[Terminal]:
    environment = lakemoor.environment | {"TERM": "xterm", "LANG": "C.UTF-8"}
    process = pexpect.spawn(lakemoor.binary, env=environment, dimensions=(LINES, COLUMNS), encoding="utf-8", timeout=60)
    with closing(process):
        terminal = Terminal(process)
        terminal.until_prompt()
        yield terminal
