"""Times refreshing, browsing, searching and completing in a large catalog, and a restart."""

import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from bench.answer import EngineError
from bench.lakemoor import Lakemoor
from bench.rest_catalog import Table, serve
from bench.snapshots.client import Console, refresh, serve_catalog

_RUNS = 21
_SEARCH_LIMIT = 100


@dataclass
class Tree:
    first_refresh: float = 0
    second_refresh: float = 0
    requests: int = 0
    """Of one refresh."""
    calls: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    state_bytes: int = 0
    empty_bytes: int = 0
    """The server's resident size before the first refresh."""
    resident_bytes: int = 0
    peak_bytes: int = 0
    restart: float = 0
    restarted_bytes: int = 0


class _Call(NamedTuple):
    path: str
    body: dict[str, str]
    names: list[str]
    """What the answer must hold, in any order."""


def measure_tree(ours: Lakemoor, tables: list[Table], latency: float) -> Tree:
    tree = Tree()
    turns = [_calls(tables, tables[number * len(tables) // _RUNS]) for number in range(_RUNS)]
    with serve(tables, latency) as catalog, ours.scratch_home() as home:
        with serve_catalog(ours, home, catalog) as server, closing(Console(server)) as console:
            tree.empty_bytes = server.child.resident_bytes()
            tree.first_refresh, tree.requests = refresh(server), catalog.requests
            tree.second_refresh, before = refresh(server), catalog.requests
            for turn in turns:
                for label, call in turn.items():
                    tree.calls[label].append(_time(console, call))
            tree.resident_bytes, tree.peak_bytes = server.child.resident_bytes(), server.child.peak_bytes()
        tree.state_bytes = sum(file.stat().st_size for file in Path(home).glob("state.db*"))

        start = time.perf_counter()
        with serve_catalog(ours, home, catalog) as server, closing(Console(server)) as console:
            tree.restart = time.perf_counter() - start + _time(console, turns[0]["browse tables"])
            _time(console, turns[0]["browse columns"])  # they must have been stored too
            tree.restarted_bytes = server.child.resident_bytes()
        if catalog.requests != before:
            raise EngineError(f"it made {catalog.requests - before} requests to the catalog after the refresh")
    return tree


def _calls(tables: list[Table], table: Table) -> dict[str, _Call]:
    """What someone does on the way to `table`."""
    lake, column = {"catalog": "lake"}, table.columns[-1].name
    schema = lake | {"schema": table.schema}
    neighbours = [each.name for each in tables if each.schema == table.schema]
    columns, typed = [each.name for each in table.columns], table.name[:-1]
    return {
        "browse schemas": _Call("browse", lake, sorted({each.schema for each in tables})),
        "browse tables": _Call("browse", schema, neighbours),
        "browse columns": _Call("browse", schema | {"table": table.name}, columns),
        "search, one table": _Call("search", lake | {"text": table.name[2:]}, [table.name]),
        "search, one column": _Call("search", lake | {"text": column}, [column]),
        "search, all match": _Call("search", lake | {"text": "table"}, [each.name for each in tables[:_SEARCH_LIMIT]]),
        "search, no match": _Call("search", lake | {"text": f"{table.name}x"}, []),
        "complete a table": _Call(
            "complete",
            {"before": f"SELECT * FROM lake.{table.schema}.{typed}", "after": ""},
            [name for name in neighbours if name.startswith(typed)],
        ),
        "complete a column": _Call(
            "complete", {"before": f"SELECT {column[:-2]}", "after": f" FROM lake.{table.schema}.{table.name}"}, columns
        ),
    }


def _time(console: Console, call: _Call) -> float:
    reply, seconds = console.post(call.path, call.body)
    names = reply["candidates"] if call.path == "complete" else [item["name"] for item in reply["items"]]
    if sorted(names) != sorted(call.names):
        raise EngineError(f"{call.path} {call.body} gave {len(names)} names such as {names[:3]}, not {call.names[:3]}")
    return seconds
