"""An engine's process, spoken to through pipes."""

import re
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from bench.answer import EngineError


class Child:
    def __init__(self, process: subprocess.Popen[bytes], timeout: float) -> None:
        assert process.stdin and process.stdout
        self._process = process
        self._timeout = timeout
        self._input = process.stdin
        self.output: IO[bytes] = process.stdout

    def send(self, line: str) -> None:
        self._input.write(f"{line}\n".encode())
        self._input.flush()

    def end_input(self) -> None:
        self._input.close()

    def finish(self) -> None:
        """Ends its input, and waits until it has exited."""
        with self.exchange():
            self.end_input()
            if self._process.wait():
                raise EOFError

    def has_exited(self) -> bool:
        return self._process.poll() is not None

    @contextmanager
    def exchange(self) -> Iterator[None]:
        """Guards one request and its reply: a hang, or a pipe that ends early, becomes an `EngineError`."""
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self._process.kill()

        timer = threading.Timer(self._timeout, expire)
        timer.start()
        try:
            yield
        except (BrokenPipeError, EOFError) as error:
            status = self._process.wait()
            reason = f"no answer in {self._timeout:g} s" if expired.is_set() else f"exited with status {status}"
            raise EngineError(reason) from error
        finally:
            timer.cancel()

    def peak_bytes(self) -> int:
        # getrusage would count the memory that the child shared with this process before exec.
        return self._memory("VmHWM")

    def resident_bytes(self) -> int:
        return self._memory("VmRSS")

    def _memory(self, field: str) -> int:
        size = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{self._process.pid}/status").read_text())
        if not size:
            raise EngineError("exited before its input ended")
        return int(size[1]) * 1024


@contextmanager
def spawn(
    command: Sequence[str | Path], environment: Mapping[str, str], timeout: float, errors: int | None = None
) -> Iterator[Child]:
    """The child's standard error is ours, or `errors`. It is killed at the end, so that it slows no later run."""
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=environment)
    try:
        yield Child(process, timeout)
    finally:
        process.kill()
        # Closing the input flushes it, which fails if the child died before a request.
        with suppress(BrokenPipeError), process:
            pass
