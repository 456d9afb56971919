"""Tables whose scans the REST catalog plans. Their manifests cannot be read."""

import json
import threading
import uuid
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow.parquet as pq
import pytest
from pyiceberg.table import Table

from tests.support.deletes import with_deletion_vectors, with_position_deletes
from tests.support.fake_rest import FakeRest, error, refuse
from tests.support.lake import data_files, ids, ids_in, local, write
from tests.support.lakemoor import TIMEOUT, Lakemoor, first_column
from tests.support.planner import PLAN_ID, Planner, Task, completed, content_file
from tests.support.remote_table import parquet_of_ids
from tests.support.rows import assert_same_rows
from tests.support.samples import PRIMITIVES
from tests.support.server import Reply
from tests.support.terminal import open_terminal

SELECT = "SELECT id FROM fake.s.t ORDER BY id"
SUBMITTED = Reply.json({"status": "submitted", "plan-id": PLAN_ID})
FAILED = Reply.json({"status": "failed", "error": {"message": "out of luck", "type": "PlanFailure", "code": 500}})


@pytest.fixture
def table(fake: FakeRest) -> Table:
    return write(fake.catalog, "s.t", ids([1, 2]), ids([3, 4]), ids([5, 6]))


@pytest.fixture
def planner(fake: FakeRest, table: Table) -> Planner:
    return Planner(fake, table)


def oldest_first(planner: Planner) -> list[Task]:
    return sorted(planner.tasks({}), key=lambda task: pq.read_table(local(path_of(task)))["id"][0].as_py())


def path_of(task: Task) -> str:
    return task["data-file"]["file-path"]


def file_of_ids(folder: Path, values: list[int]) -> str:
    file = folder / f"{uuid.uuid4()}.parquet"
    file.write_bytes(parquet_of_ids(values))
    return f"file://{file}"


def single_value(value: object) -> object:
    """The specification's JSON form."""
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value.hex().upper() if isinstance(value, bytes) else str(value) if isinstance(value, uuid.UUID) else value


def test_a_completed_plan_is_for_the_loaded_snapshot(
    lakemoor: Lakemoor, fake: FakeRest, table: Table, planner: Planner
) -> None:
    assert lakemoor.column(fake.attach(), SELECT) == [1, 2, 3, 4, 5, 6]
    assert [asked["snapshot-id"] for asked in planner.asked] == [table.current_snapshot().snapshot_id]


def test_aggregates_count_only_what_was_planned(lakemoor: Lakemoor, fake: FakeRest, planner: Planner) -> None:
    planner.reply = lambda _: completed(file_scan_tasks=oldest_first(planner)[1:2])
    queries = [f"SELECT {aggregate} FROM fake.s.t" for aggregate in ("count(*)", "min(id)", "max(id)")]
    assert list(map(first_column, lakemoor.run(fake.attach(), *queries).succeeded().results[1:])) == [[2], [3], [4]]


def test_each_statement_is_planned_anew(lakemoor: Lakemoor, fake: FakeRest, planner: Planner) -> None:
    with lakemoor.session(fake.attach(), SELECT) as session:
        planner.reply = lambda _: completed()
        assert session.rows(SELECT) == []


def test_a_submitted_plan_is_polled(lakemoor: Lakemoor, fake: FakeRest, planner: Planner) -> None:
    replies = iter([Reply.json({"status": "submitted"}), completed(file_scan_tasks=planner.tasks({}))])
    planner.reply = lambda _: SUBMITTED
    fake.intercept("poll_plan", lambda *_: next(replies))
    assert lakemoor.column(fake.attach(), SELECT) == [1, 2, 3, 4, 5, 6]
    assert [unquote(request.path.rpartition("/")[2]) for request in fake.received("poll_plan")] == [PLAN_ID] * 2


def test_ctrl_c_abandons_the_plan(lakemoor: Lakemoor, fake: FakeRest, planner: Planner) -> None:
    polled, abandoned = threading.Event(), threading.Event()
    planner.reply = lambda _: SUBMITTED
    fake.intercept("poll_plan", lambda *_: polled.set() or SUBMITTED)
    fake.intercept("cancel_plan", lambda *_: abandoned.set() or Reply(204))
    with open_terminal(lakemoor) as terminal:
        terminal.enter(f"{fake.attach()};")
        terminal.submit(f"{SELECT};")
        assert polled.wait(TIMEOUT)
        terminal.interrupt()
        assert abandoned.wait(TIMEOUT)


@pytest.mark.parametrize(
    ("reply", "phrase"),
    [
        (FAILED, "out of luck"),
        (Reply.json({"status": "cancelled"}), "cancelled"),
        (Reply.json({"status": "pondering"}), "pondering"),
        (error(403, "ForbiddenException", "not for you"), "not for you"),
        (error(404, "NoSuchPlanIdException", "no such plan"), "no such plan"),
    ],
    ids=["failed", "cancelled", "unknown-status", "denied", "forgotten"],
)
@pytest.mark.parametrize("polled", [False, True], ids=["at-once", "polled"])
def test_a_plan_that_does_not_complete_is_an_error(
    lakemoor: Lakemoor, fake: FakeRest, planner: Planner, reply: Reply, phrase: str, polled: bool
) -> None:
    planner.reply = lambda _: SUBMITTED if polled else reply
    fake.intercept("poll_plan", lambda *_: reply)
    lakemoor.run(fake.attach(), SELECT).failed("fake.s.t", phrase)


def test_plan_tasks_lead_to_more_and_each_reply_has_its_own_deletes(
    lakemoor: Lakemoor, fake: FakeRest, planner: Planner, tmp_path: Path
) -> None:
    def without(task: Task, gone: int) -> dict[str, Any]:
        deletes = content_file(file_of_ids(tmp_path, [gone]), 1, "equality-deletes", equality_ids=[1])
        return {"file-scan-tasks": [task | {"delete-file-references": [0]}], "delete-files": [deletes]}

    first, second, third = oldest_first(planner)
    more = {"a": {"plan-tasks": ["c"]}, "b": without(second, 3), "c": without(third, 6)}
    planner.reply = lambda _: completed(plan_tasks=["a", "b"], **without(first, 1))
    fake.intercept("fetch_tasks", lambda request, _: Reply.json(more[json.loads(request.body)["plan-task"]]))
    assert lakemoor.column(fake.attach(), SELECT) == [2, 4, 5]


def test_a_lost_plan_task_is_an_error_and_not_fewer_rows(lakemoor: Lakemoor, fake: FakeRest, planner: Planner) -> None:
    planner.reply = lambda tasks: completed(file_scan_tasks=tasks[:1], plan_tasks=["a"])
    fake.intercept("fetch_tasks", refuse(404, "NoSuchPlanTaskException", "no such task"))
    lakemoor.run(fake.attach(), SELECT).failed("fake.s.t", "no such task")


def test_a_plan_task_that_leads_to_itself_is_an_error(lakemoor: Lakemoor, fake: FakeRest, planner: Planner) -> None:
    planner.reply = lambda _: completed(plan_tasks=["a"])
    fake.intercept("fetch_tasks", lambda *_: Reply.json({"plan-tasks": ["a"]}))
    lakemoor.run(fake.attach(), SELECT, timeout=20).failed("fake.s.t")


def test_position_deletes(lakemoor: Lakemoor, fake: FakeRest, table: Table, planner: Planner) -> None:
    first, second, third = oldest_first(planner)
    _, file = with_position_deletes(table, {path_of(first): [0], path_of(third): [1]})
    tasks = [first | {"delete-file-references": [0]}, second, third | {"delete-file-references": [0]}]
    deletes = [content_file(f"file://{file}", 2, "position-deletes")]
    planner.reply = lambda _: completed(file_scan_tasks=tasks, delete_files=deletes)
    assert lakemoor.column(fake.attach(), SELECT) == [2, 3, 4, 5]
    assert lakemoor.column(fake.attach(), "SELECT count(*) FROM fake.s.t") == [4]


def test_a_deletion_vector(lakemoor: Lakemoor, fake: FakeRest, table: Table, planner: Planner) -> None:
    first, *others = oldest_first(planner)
    _, file = with_deletion_vectors(table, {path_of(first): [1]})
    blob = {"content_offset": 4, "content_size_in_bytes": file.read_bytes().index(b"PFA1", 4) - 4}
    deletes = [content_file(f"file://{file}", 1, "position-deletes", file_format="puffin", **blob)]
    tasks = [first | {"delete-file-references": [0]}, *others]
    planner.reply = lambda _: completed(file_scan_tasks=tasks, delete_files=deletes)
    assert lakemoor.column(fake.attach(), SELECT) == [1, 3, 4, 5, 6]


def test_equality_deletes_touch_only_the_files_that_refer_to_them(
    lakemoor: Lakemoor, fake: FakeRest, planner: Planner, tmp_path: Path
) -> None:
    first, second, third = oldest_first(planner)
    files = [file_of_ids(tmp_path, gone) for gone in ([1, 3, 5], [2, 6])]
    deletes = [content_file(file, 2, "equality-deletes", equality_ids=[1]) for file in files]
    tasks = [first | {"delete-file-references": [1]}, second, third | {"delete-file-references": [0, 1]}]
    planner.reply = lambda _: completed(file_scan_tasks=tasks, delete_files=deletes)
    assert lakemoor.column(fake.attach(), SELECT) == [1, 3, 4]
    assert lakemoor.column(fake.attach(), "SELECT count(*) FROM fake.s.t") == [3]


def test_a_reference_to_no_delete_file_is_an_error(lakemoor: Lakemoor, fake: FakeRest, planner: Planner) -> None:
    planner.reply = lambda tasks: completed(file_scan_tasks=[tasks[0] | {"delete-file-references": [0]}])
    lakemoor.run(fake.attach(), SELECT).failed("fake.s.t", "delete")


def test_an_encrypted_file_is_refused(lakemoor: Lakemoor, fake: FakeRest, planner: Planner) -> None:
    encrypted = planner.tasks({})[0]["data-file"] | {"key-metadata": "00FF"}
    planner.reply = lambda _: completed(file_scan_tasks=[{"data-file": encrypted}])
    lakemoor.run(fake.attach(), SELECT).failed("fake.s.t", "encrypt")


@pytest.mark.parametrize("kind", PRIMITIVES)
def test_partition_values_fill_a_column_that_the_files_lack(
    lakemoor: Lakemoor, fake: FakeRest, tmp_path: Path, kind: str
) -> None:
    rows = PRIMITIVES[kind].rows()
    table = fake.catalog.create_table("s.t", rows.schema)
    table.update_spec().add_identity("v").commit()
    files = [
        content_file(file_of_ids(tmp_path, [n]), 1, spec_id=table.spec().spec_id, partition=[single_value(value)])
        for n, value in enumerate([*PRIMITIVES[kind].values, None])
    ]
    table.append(rows.slice(0, 0))
    Planner(fake, table).reply = lambda _: completed(file_scan_tasks=[{"data-file": file} for file in files])
    assert_same_rows(lakemoor.arrow(fake.attach(), "SELECT * FROM fake.s.t"), rows)


def test_simple_filters_are_sent_and_all_are_applied(lakemoor: Lakemoor, fake: FakeRest, planner: Planner) -> None:
    # By filter: the rows, and how many of the three files the server may return.
    cases = {
        "id = 3": ([3], 1),
        "4 < id": ([5, 6], 1),
        "id >= 2 AND id <= 3": ([2, 3], 2),
        "id IS NULL": ([], 0),
        "id > 2 AND id % 2 = 0": ([4, 6], 2),
        "id IN (1, 2, 6, 7, 8)": ([1, 2, 6], 3),
        "id = 1 OR id % 5 = 0": ([1, 5], 3),
        "NOT (id > 2 AND id % 2 = 0)": ([1, 2, 3, 5], 3),
        "id <> 3": ([1, 2, 4, 5, 6], 3),
        "id < 2.5": ([1, 2], 3),
    }
    with lakemoor.session(fake.attach()) as session:
        for where, (rows, files) in cases.items():
            assert first_column(session.rows(f"SELECT id FROM fake.s.t WHERE {where} ORDER BY id")) == rows, where
            assert len(planner.tasks(planner.asked[-1])) <= files, where


@pytest.mark.parametrize(
    ("kind", "literal", "expected"),
    [
        ("date", "DATE '2024-02-29'", [3]),
        ("timestamp", "TIMESTAMP '2024-02-29 12:00:00.000001'", [3]),
        ("timestamptz", "TIMESTAMPTZ '2024-02-29 13:00:00.000001+01'", [3]),
        ("decimal(9, 2)", "-0.01", [1]),
        ("string", "'a b+c%20/d=e#?'", [2]),
        ("long", "9223372036854775807", [4]),
    ],
)
def test_a_filters_value_is_understood(
    lakemoor: Lakemoor, fake: FakeRest, kind: str, literal: str, expected: list[int]
) -> None:
    rows = PRIMITIVES[kind].rows()
    Planner(fake, write(fake.catalog, "s.t", *(rows.slice(n, 1) for n in range(len(rows)))))
    assert lakemoor.column(fake.attach(), f"SELECT id FROM fake.s.t WHERE v = {literal}") == expected


@pytest.mark.parametrize("residual", ["ours", True, {"type": "true"}], ids=["ours", "true", "old-true"])
def test_a_residual_filter_that_adds_nothing_is_accepted(
    lakemoor: Lakemoor, fake: FakeRest, planner: Planner, residual: object
) -> None:
    def reply(tasks: list[Task]) -> Reply:
        given = planner.asked[-1]["filter"] if residual == "ours" else residual
        return completed(file_scan_tasks=[task | {"residual-filter": given} for task in tasks])

    planner.reply = reply
    assert lakemoor.column(fake.attach(), "SELECT id FROM fake.s.t WHERE id > 4 ORDER BY id") == [5, 6]


def test_a_residual_filter_that_is_part_of_ours_is_accepted(
    lakemoor: Lakemoor, fake: FakeRest, planner: Planner
) -> None:
    residual = {"residual-filter": {"type": "lt", "term": "id", "value": 6}}
    planner.reply = lambda tasks: completed(file_scan_tasks=[task | residual for task in tasks])
    assert lakemoor.column(fake.attach(), "SELECT id FROM fake.s.t WHERE id > 2 AND id < 6 ORDER BY id") == [3, 4, 5]


@pytest.mark.parametrize("where", ["true", "id > 0"])
def test_a_residual_filter_of_the_servers_own_is_refused(
    lakemoor: Lakemoor, fake: FakeRest, planner: Planner, where: str
) -> None:
    residual = {"residual-filter": {"type": "gt", "term": "id", "value": 5}}
    planner.reply = lambda tasks: completed(file_scan_tasks=[task | residual for task in tasks])
    lakemoor.run(fake.attach(), f"SELECT id FROM fake.s.t WHERE {where}").failed("fake.s.t", "filter")


def test_time_travel_names_the_snapshot_and_its_schema(
    lakemoor: Lakemoor, fake: FakeRest, table: Table, planner: Planner
) -> None:
    first = table.snapshots()[0].snapshot_id
    table.update_schema().rename_column("id", "number").commit()
    queries = [f"SELECT * FROM fake.s.t FOR VERSION AS OF {first} ORDER BY 1", "SELECT min(number) AS n FROM fake.s.t"]
    assert lakemoor.run(fake.attach(), *queries).succeeded().results[1:] == [[{"id": 1}, {"id": 2}], [{"n": 1}]]
    asked = [(each["snapshot-id"], each.get("use-snapshot-schema", False)) for each in planner.asked]
    assert asked == [(first, True), (table.current_snapshot().snapshot_id, False)]


@pytest.mark.parametrize(
    "statement",
    [
        *(f'SELECT * FROM fake.s."t${suffix}"' for suffix in ("files", "manifests", "partitions")),
        "INSERT INTO fake.s.t VALUES (7)",
    ],
)
@pytest.mark.usefixtures("planner")
def test_what_needs_manifests_is_refused(lakemoor: Lakemoor, fake: FakeRest, table: Table, statement: str) -> None:
    lakemoor.run(fake.attach(), statement).failed("fake.s.t", "plan").hides(".withheld")
    assert ids_in(table) == [1, 2, 3, 4, 5, 6]
    assert len(list(local(table.location()).rglob("*.parquet"))) == len(data_files(table))


def test_describing_plans_nothing(lakemoor: Lakemoor, fake: FakeRest, planner: Planner) -> None:
    assert lakemoor.column(fake.attach(), "DESCRIBE fake.s.t") == ["id"]
    assert planner.asked == []


@pytest.mark.parametrize("section", ["defaults", "overrides"])
@pytest.mark.usefixtures("table")
def test_a_catalog_that_demands_planning_and_cannot_plan(lakemoor: Lakemoor, fake: FakeRest, section: str) -> None:
    fake.config[section] = {"scan-planning-mode": "server"}
    lakemoor.run(fake.attach(), SELECT).failed("fake.s.t", "plan")


@pytest.mark.usefixtures("planner")
def test_planning_uses_the_tables_own_token(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.access = lambda _: {"config": {"token": "table-token"}}
    assert lakemoor.column(fake.attach(), SELECT) == [1, 2, 3, 4, 5, 6]
    assert [request.headers["Authorization"] for request in fake.received("plan")] == ["Bearer table-token"]
