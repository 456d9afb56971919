"""The tree, its search, and completion."""

from collections.abc import Iterator

import pytest

from tests.registered.api import Api, Catalog, Json
from tests.registered.upstream import Upstream
from tests.support.iceberg_views import view_metadata
from tests.support.served import BOB, Served


@pytest.fixture(scope="module")
def upstream(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Upstream]:
    with Upstream(tmp_path_factory.mktemp("upstream")) as service:
        service.add("sales.back_orders", "sales.orders_2024", "sales.eu.returns", "sales.select")
        service.add("sales.orders", columns=("id", "Customer Key"))
        service.add('Odd <b>.A "Table"', columns=("100%",))
        service.put_view("v", view_metadata({"spark": "SELECT id FROM t"}, {"id": "long"}))
        yield service


@pytest.fixture(scope="module", autouse=True)
def lake(server: Served, upstream: Upstream) -> Catalog:
    return Api(server).register(upstream.definition(), name="My Lake")


def browse(api: Api, **place: str) -> dict[str, Json]:
    return {item["name"]: item for item in api.call("POST /browse", place)["items"]}


def search(api: Api, text: str, **fields: object) -> list[tuple[str, str]]:
    found = api.call("POST /search", {"catalog": "My Lake", "text": text} | fields)
    return [(item["kind"], item["name"]) for item in found["items"]]


def complete(api: Api, before: str, after: str = "", **fields: object) -> list[str]:
    """The text up to the cursor, after each candidate."""
    reply = api.call("POST /complete", {"before": before, "after": after} | fields)
    assert before.endswith(reply["typed"])
    return [before.removesuffix(reply["typed"]) + candidate for candidate in reply["candidates"]]


def test_each_level_of_the_tree(ana: Api, lake: Catalog) -> None:
    def described(**place: str) -> list[tuple[object, ...]]:
        keys = ("kind", "schema", "table", "name", "detail")
        return [tuple(map(item.get, keys)) for item in browse(ana, **place).values()]

    assert ("catalog", None, None, "My Lake", "iceberg_rest") in described()
    assert set(browse(ana)) == set(ana.column("SHOW CATALOGS"))
    assert list(browse(ana, catalog="My Lake")) == ["Odd <b>", "s", "sales", "sales.eu"]
    assert described(catalog="my-lake", schema="s") == [
        ("table", "s", None, "t", "iceberg"),
        ("view", "s", None, "v", "view"),
    ]
    assert described(catalog="my_lake", schema="sales.eu", table="returns") == [
        ("column", "sales.eu", "returns", "id", "BIGINT")
    ]
    assert ana.call("POST /browse", {"catalog": "My Lake"})["snapshot_at"] == lake.get()["snapshot"]["taken_at"]
    assert not ana.call("POST /browse", {"catalog": "home"}).get("snapshot_at")


def test_every_sql_name_works_in_a_statement(ana: Api) -> None:
    assert ana.column(f"SHOW SCHEMAS FROM {browse(ana)['My Lake']['sql']}")
    for schema, item in browse(ana, catalog="My Lake").items():
        tables = browse(ana, catalog="My Lake", schema=schema)
        assert ana.column(f"SHOW TABLES FROM {item['sql']}") == list(tables)
        for name, table in tables.items():
            columns = browse(ana, catalog="My Lake", schema=schema, table=name)
            reply = ana.http.post(f"SELECT {', '.join(each['sql'] for each in columns.values())} FROM {table['sql']}")
            assert [column["name"] for column in reply.json()["columns"]] == list(columns)


def test_what_is_not_there(ana: Api) -> None:
    for route, body in (("POST /browse", {}), ("POST /search", {"text": "t"})):
        ana.refused(route, body | {"catalog": "absent"}, 404, "unknown catalog")
    ana.refused("POST /browse", {"catalog": "My Lake", "schema": "absent"}, 404, "absent")
    ana.refused("POST /browse", {"catalog": "My Lake", "schema": "s", "table": "absent"}, 404, "absent")
    for body in ({"schema": "s"}, {"catalog": "My Lake", "table": "t"}, {"catalog": 1}, {"catalgo": "My Lake"}):
        ana.refused("POST /browse", body, 400)


def test_a_search_ignores_case_and_puts_the_best_first(ana: Api) -> None:
    assert search(ana, "ORDERS") == [("table", name) for name in ("orders", "orders_2024", "back_orders")]
    assert search(ana, "sales")[0] == ("schema", "sales")
    assert search(ana, "les.back") == [("table", "back_orders")]
    assert search(ana, "%") == [("column", "100%")]
    assert search(ana, "absent") == []


def test_a_search_finds_columns_with_their_place(ana: Api) -> None:
    found = ana.call("POST /search", {"catalog": "My Lake", "text": "customer k"})
    assert found["items"] == [browse(ana, catalog="My Lake", schema="sales", table="orders")["Customer Key"]]
    assert found["snapshot_at"]


def test_a_search_says_whether_there_is_more(ana: Api) -> None:
    for limit, has_more in {1: True, 2: True, 3: False}.items():
        found = ana.call("POST /search", {"catalog": "My Lake", "text": "orders", "limit": limit})
        assert (len(found["items"]), found["items"][0]["name"], found["has_more"]) == (limit, "orders", has_more)
    for limit in (-1, "many"):
        ana.refused("POST /search", {"catalog": "My Lake", "text": "orders", "limit": limit}, 400, "limit")


def test_completion(ana: Api) -> None:
    start = "SELECT 'żółć🙂' FROM my_lake"
    assert complete(ana, f"{start}.sales.or") == [f"{start}.sales.orders", f"{start}.sales.orders_2024"]
    assert f'{start}."Odd <b>"' in complete(ana, f"{start}.")
    assert 'SELECT "Customer Key"' in complete(ana, "SELECT cu", " FROM my_lake.sales.orders")
    assert 'FROM "My Lake"' in complete(ana, "FROM my")
    assert "select" in [text.lower().strip() for text in complete(ana, "sel")]
    assert complete(ana, "SELECT * FROM absent.s.") == []


def test_a_session_adds_its_attachments_and_scratch_tables(api: Api, upstream: Upstream) -> None:
    for sql in (upstream.attach(), "CREATE TEMP TABLE scratch (n INT)", "USE fake.sales"):
        api.run(sql)
    session = {"session": api.http.session}
    assert ("fake" in browse(api, **session), "fake" in browse(api)) == (True, False)
    assert list(browse(api, catalog="datafusion", schema="public", table="scratch", **session)) == ["n"]
    assert search(api, "back_", catalog="fake", **session) == [("table", "back_orders")]
    assert complete(api, "FROM back", **session) == ["FROM back_orders"]

    bob = Api(api.server, BOB)
    bodies = {"browse": {}, "search": {"catalog": "fake", "text": "t"}, "complete": {"before": "FROM ", "after": ""}}
    for path, body in bodies.items():
        bob.refused(f"POST /{path}", body | session, 404, "session")
