"""What the measurements need from an engine."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bench.answer import Answer
from bench.dataset import Dataset


@dataclass(frozen=True)
class Setup:
    """What is the same for every engine."""

    home: Path
    dataset: Dataset
    threads: int
    timeout: float


class Session(Protocol):
    def run(self, sql: str) -> Answer: ...

    def peak_bytes(self) -> int: ...


class Engine(Protocol):
    def start(self) -> AbstractContextManager[Session]:
        """A fresh process in which the tables can be named."""
        ...
