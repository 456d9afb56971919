"""What the measurements need from an engine."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

from pyiceberg.catalog import Catalog

from bench.answer import Answer
from bench.dataset import Dataset, prepare


@dataclass(frozen=True)
class Setup:
    """What is the same for every engine."""

    home: Path
    scale: float
    threads: int
    timeout: float
    namespace: str
    write: Callable[[Catalog, "Setup"], None]
    """Creates the tables in the namespace."""
    url: str = ""
    """Of the REST catalog and S3, if the engines are to read the tables through them."""

    @cached_property
    def dataset(self) -> Dataset:
        """Written on first use."""
        folder = self.home / f"{self.namespace}{'-s3' if self.url else ''}-sf{self.scale:g}"
        return prepare(folder, self.namespace, lambda catalog: self.write(catalog, self), remote=bool(self.url))

    def python(self, environment: str) -> Path:
        return self.home / environment / "bin" / "python"


class Session(Protocol):
    def run(self, sql: str) -> Answer: ...

    def peak_bytes(self) -> int: ...


class Engine(Protocol):
    def start(self) -> AbstractContextManager[Session]:
        """A fresh process in which the tables can be named."""
        ...
