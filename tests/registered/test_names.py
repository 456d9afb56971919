"""A catalog's name, its id, and how SQL spells them."""

import pytest

from tests.registered.api import Api, Catalog
from tests.registered.upstream import Upstream

IDS = {"My Glue Catalog": "my-glue-catalog", "Sales_EU-2": "sales-eu-2", "v1.2": "v1.2", "x" * 253: "x" * 253}
BAD_NAMES = ["", " ", "x" * 254, "a/b", 'a"b', "a'b", "<b>", "a\nb", "a\0b", "a%20b", ".", ".."]


def test_the_id_follows_from_the_name(api: Api, upstream: Upstream) -> None:
    for name, expected in IDS.items():
        assert api.register(upstream.definition(), name=name).id == expected
        assert api.call(f"GET /catalogs/{expected}")["name"] == name
        assert api.column(f'SELECT count(*) FROM "{name}".s.t') == [2]


def test_sql_takes_three_spellings(api: Api, upstream: Upstream) -> None:
    api.register(upstream.definition(), name="My Glue Catalog")
    for name in ('"My Glue Catalog"', '"my-glue-catalog"', "my_glue_catalog"):
        assert api.column(f"SELECT count(*) FROM {name}.s.t") == [2]
        assert api.column(f"SHOW TABLES FROM {name}.s") == ["t"]
        assert api.column(f"SELECT table_catalog FROM {name}.information_schema.tables") == ["My Glue Catalog"]
        api.run(f"REFRESH CATALOG {name}")
        api.run(f"USE {name}.s")
        assert api.column("SELECT count(*) FROM t") == [2]
    connection = api.server.postgres("admin", api.server.admin_token, dbname="my-glue-catalog")
    assert connection.execute("SELECT count(*) FROM s.t").fetchall() == [(2,)]


def test_a_name_with_other_characters_is_refused(api: Api, c: Catalog, upstream: Upstream) -> None:
    for name in BAD_NAMES:
        api.refused("POST /catalogs", upstream.definition() | {"name": name}, 400, "name")
        c.refuses({"name": name}, 400, "name")
    assert api.ids() == [c.id]


def test_an_id_is_taken_once(api: Api, c: Catalog, upstream: Upstream) -> None:
    api.register(upstream.definition(), name="My Lake")
    for name in ("My Lake", "my-lake", "MY_LAKE", "home", "System", "datafusion"):
        api.refused("POST /catalogs", upstream.definition() | {"name": name}, 409)
        c.refuses({"name": name}, 409)
    assert api.ids() == [c.id, "my-lake"]


@pytest.mark.parametrize("name", ["test", "refresh"])
def test_a_name_that_is_a_word_of_the_api_is_refused_or_works(api: Api, upstream: Upstream, name: str) -> None:
    reply = api.send("POST /catalogs", upstream.definition() | {"name": name})
    assert reply.status_code in (201, 400, 409)
    if reply.ok:
        catalog = Catalog(api, name)
        assert catalog.edit(schemas=["s"])["name"] == catalog.get()["name"] == name
        catalog.delete()
    assert api.ids() == []


def test_a_rename_keeps_credentials_snapshot_and_history(api: Api, ana: Api, upstream: Upstream) -> None:
    upstream.tokens = {"my-token"}
    catalog = api.register(upstream.definition(token="my-token"), name="Old Name")
    before, runs = catalog.get(), catalog.runs()
    ana.run(catalog.query())

    assert catalog.edit(name="New Name") == before | {"id": "new-name", "name": "New Name"}
    assert (api.ids(), catalog.runs(), ana.column(catalog.query())) == (["new-name"], runs, [1, 2])
    api.refused("GET /catalogs/old-name", None, 404, "old-name")
    ana.http.fails("FROM old_name.s.t", "unknown catalog")

    assert catalog.edit(name="new_name")["id"] == "new-name"
    assert len(api.register(upstream.definition(token="my-token"), name="Old Name").runs()) == 1


def test_a_session_cannot_attach_a_registered_id(api: Api, upstream: Upstream) -> None:
    api.register(upstream.definition(), name="My Lake")
    api.http.fails(f"ATTACH '{upstream.url}' AS my_lake (TYPE iceberg_rest)", "my_lake")
    assert api.http.post("DETACH my_lake").status_code >= 400


def test_a_session_keeps_what_it_had_attached(api: Api, ana: Api, upstream: Upstream, elsewhere: Upstream) -> None:
    elsewhere.add("s.own")
    api.run(f"ATTACH '{elsewhere.url}' AS lake (TYPE iceberg_rest)")
    catalog = api.register(upstream.definition(), name="lake")
    assert (catalog.tables(), ana.column("SHOW TABLES FROM lake.s")) == (["own", "t"], ["t"])
    assert api.column("SHOW CATALOGS").count("lake") == 1
    api.run("DETACH lake")
    assert catalog.tables() == ["t"]
