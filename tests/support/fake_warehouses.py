"""A Polaris server with many warehouses, each open to some tokens."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tests.support.connection import Options, toml_table
from tests.support.fake_rest import error
from tests.support.fake_services import FakePolaris
from tests.support.lake import ids, write
from tests.support.server import Reply, Request
from tests.support.testbed import unique


def bearer(request: Request) -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


class Warehouse(FakePolaris):
    """Holds `s.t`. As in Polaris, its configuration is given to anyone who has logged in."""

    def __init__(self, folder: Path, name: str, number: int, readers: set[str]) -> None:
        folder.mkdir()
        super().__init__(folder)
        self._use_prefix(name)
        self.name, self.readers, self.tokens = name, readers, None
        self.table_readers: set[str] = set()
        """They may load tables, and list nothing."""
        self.select = f"SELECT id FROM {name}.s.t"
        write(self.catalog, "s.t", ids([number]))

    def _refusal(self, operation: str, request: Request) -> Reply | None:
        admitted = self.readers | (self.table_readers if operation == "load_table" else set())
        if operation != "get_config" and bearer(request) not in admitted:
            return error(403, "ForbiddenException", f"The principal is not authorized for {operation} in {self.name}")
        return super()._refusal(operation, request)


@dataclass(frozen=True)
class Visit:
    warehouse: str
    token: str


class FakeWarehouses(FakePolaris):
    """It logs callers in, and passes their requests on to `warehouses`. A test drops one by deleting it there."""

    def __init__(self, folder: Path, *tokens: str) -> None:
        super().__init__(folder)
        self.tokens = set(tokens)
        self.warehouses: dict[str, Warehouse] = {}
        self.visits: list[Visit] = []
        self._folder, self._open = folder, ExitStack()

    def add(self, *readers: str, name: str | None = None, number: int = 7) -> Warehouse:
        name = name or unique("w")
        self.warehouses[name] = self._open.enter_context(Warehouse(self._folder / name, name, number, set(readers)))
        return self.warehouses[name]

    def toml(self, name: str, **options: str | bool | list[str]) -> str:
        """A shared catalog for the warehouse of the same name. Without a `secret`, callers reach it as themselves."""
        login: Options = {} if "secret" in options else {"auth": "session_bearer"}
        place: Options = {"type": "polaris", "uri": self.url, "realm": "north", "warehouse": name}
        return toml_table(f"catalogs.{name}", place | login | options)

    def tokens_seen_by(self, warehouse: str) -> set[str]:
        return {visit.token for visit in self.visits if visit.warehouse == warehouse}

    def answer(self, request: Request) -> Reply | None:
        name = request.query.get("warehouse") or request.path.partition("/v1/")[2].partition("/")[0]
        self.visits.append(Visit(name, bearer(request)))
        if refusal := self._refusal("any", request):
            return refusal
        if name not in self.warehouses:
            return error(404, "NotFoundException", f"Unable to find warehouse {name}")
        return self.warehouses[name].answer(request)

    def __exit__(self, *details: object) -> None:
        self._open.close()
        super().__exit__(*details)
