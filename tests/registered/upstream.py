"""A REST catalog that a test can take down, or stop at one request."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from pyiceberg.types import StringType

from tests.registered.api import Json
from tests.support.fake_rest import READS, WRITES, Interceptor, Proceed, error
from tests.support.iceberg_views import RestViews
from tests.support.lake import ids, write
from tests.support.lakemoor import TIMEOUT
from tests.support.server import Reply, Request

# Without the header, each retry would come after a pause.
IN_REPAIR = error(503, "ServiceUnavailableException", "in repair", **{"Retry-After": "0"})
FORBIDDEN = error(403, "ForbiddenException", "ask the owner")
BROKEN = Reply.json({"metadata-location": "file:///nowhere.json", "metadata": {"format-version": "two"}})
SLOW = 2.5
"""Seconds: long, but far from a request's time-out."""


def after(seconds: float, reply: Reply | None = None) -> Interceptor:
    """Without `reply`, the usual one."""

    def delay(_: Request, proceed: Proceed) -> Reply:
        time.sleep(seconds)
        return reply or proceed()

    return delay


class Upstream(RestViews):
    """`s.t` holds the ids 1 and 2."""

    def __init__(self, folder: Path, location: str | None = None, **storage: str) -> None:
        folder.mkdir(exist_ok=True)
        super().__init__(folder, **storage)
        self.offer(*READS, *WRITES)
        self.offer_views()
        self.table = write(self.catalog, "s.t", ids([1, 2]), location=location)
        self._override: tuple[str, Reply] | None = None

    def definition(self, **options: object) -> Json:
        return {"type": "iceberg_rest", "location": self.url, "options": options}

    def toml(self, name: str) -> str:
        return f'[catalogs.{name}]\ntype = "iceberg_rest"\nuri = "{self.url}"\n'

    def add(self, *tables: str, columns: tuple[str, ...] = ("id",)) -> None:
        """Empty tables, and the schemas that they need."""
        for table in tables:
            self.catalog.create_namespace_if_not_exists(table.rpartition(".")[0])
            self.catalog.create_table(table, pa.schema([(column, pa.int64()) for column in columns]))

    def add_column(self, table: str, column: str) -> None:
        with self.catalog.load_table(table).update_schema() as update:
            update.add_column(column, StringType())

    def bearers(self) -> set[str]:
        return {request.headers.get("Authorization", "").removeprefix("Bearer ") for _, request in self.requests}

    def override(self, end_of_path: str, reply: Reply) -> None:
        """In place of any earlier override."""
        self._override = (end_of_path, reply)

    def go_down(self) -> None:
        self.override("", IN_REPAIR)

    def recover(self) -> None:
        self._override = None

    @contextmanager
    def holding(self, operation: str, end_of_path: str = "") -> Iterator[Callable[[], None]]:
        """Keeps back the reply to the first such request until the block ends. Gives a way to wait for that request."""
        first, reached, released = threading.Lock(), threading.Event(), threading.Event()

        def hold(request: Request, proceed: Proceed) -> Reply:
            reply = proceed()
            if request.path.endswith(end_of_path) and first.acquire(blocking=False):
                reached.set()
                released.wait(TIMEOUT)
            return reply

        def until_reached() -> None:
            assert reached.wait(30), f"no {operation} arrived"

        self.intercept(operation, hold)
        try:
            yield until_reached
        finally:
            released.set()

    def _refusal(self, operation: str, request: Request) -> Reply | None:
        if (override := self._override) and request.path.endswith(override[0]):
            return override[1]
        return super()._refusal(operation, request)
