"""What the measurements need from an engine."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

from bench.answer import Answer
from bench.dataset import Dataset, prepare


@dataclass(frozen=True)
class Setup:
    """What is the same for every engine."""

    home: Path
    scale: float
    threads: int
    timeout: float

    @cached_property
    def dataset(self) -> Dataset:
        """Written on first use."""
        return prepare(self.home, self.scale)

    def python(self, environment: str) -> Path:
        return self.home / environment / "bin" / "python"


class Session(Protocol):
    def run(self, sql: str) -> Answer: ...

    def peak_bytes(self) -> int: ...


class Engine(Protocol):
    def start(self) -> AbstractContextManager[Session]:
        """A fresh process in which the tables can be named."""
        ...
