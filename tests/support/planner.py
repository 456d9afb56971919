"""Server-side scan planning for a fake REST catalog."""

import json
from collections.abc import Callable
from typing import Any

from pyiceberg.expressions import AlwaysTrue, BooleanExpression
from pyiceberg.table import Table

from tests.support.fake_rest import READS, WRITES, FakeRest, Proceed
from tests.support.lake import local
from tests.support.server import Reply, Request

Task = dict[str, Any]

PLAN_ID = "plan 1/a"


def content_file(location: str, rows: int, content: str = "data", **fields: object) -> dict[str, Any]:
    """A local Parquet file, as a plan describes it. Underscores in the names of `fields` stand for hyphens."""
    return {
        "content": content,
        "file-path": location,
        "file-format": "parquet",
        "spec-id": 0,
        "partition": [],
        "record-count": rows,
        "file-size-in-bytes": fields.pop("size", None) or local(location).stat().st_size,
    } | {name.replace("_", "-"): value for name, value in fields.items()}


def completed(**fields: object) -> Reply:
    """Underscores in the names of `fields` stand for hyphens."""
    named = {name.replace("_", "-"): value for name, value in fields.items()}
    return Reply.json({"status": "completed", "plan-id": PLAN_ID, **named})


class Planner:
    """Makes `fake` demand planning, and plan every scan with the files of the unpartitioned `table`.

    The manifest lists that `fake` then names do not exist, so a client that reads one fails.
    """

    def __init__(self, fake: FakeRest, table: Table) -> None:
        self._fake, self._table = fake, table
        self.reply: Callable[[list[Task]], Reply] = lambda tasks: completed(file_scan_tasks=tasks)
        """Gives the reply to a request whose filter leaves these tasks."""
        fake.offer(*READS, *WRITES, "load_credentials", "plan", "poll_plan", "cancel_plan", "fetch_tasks")
        fake.intercept("load_table", self._load)
        fake.intercept("plan", lambda request, _: self.reply(self.tasks(json.loads(request.body))))
        fake.intercept("cancel_plan", lambda *_: Reply(204))

    @property
    def asked(self) -> list[dict[str, Any]]:
        return [json.loads(request.body) for request in self._fake.received("plan")]

    def tasks(self, asked: dict[str, Any]) -> list[Task]:
        table, snapshot = self._table.refresh(), asked.get("snapshot-id")
        wanted = BooleanExpression.model_validate(asked["filter"]) if "filter" in asked else AlwaysTrue()
        scan = table.scan(wanted, snapshot_id=snapshot if table.snapshot_by_id(snapshot) else None)
        files = [task.file for task in scan.plan_files()]
        return [{"data-file": content_file(f.file_path, f.record_count, size=f.file_size_in_bytes)} for f in files]

    def _load(self, _: Request, proceed: Proceed) -> Reply:
        if (reply := proceed()).status != 200:
            return reply
        body = json.loads(reply.body)
        for snapshot in body["metadata"].get("snapshots", []):
            snapshot["manifest-list"] += ".withheld"
        return Reply.json(body | {"config": body.get("config", {}) | {"scan-planning-mode": "server"}})
