"""Hive Metastore, Glue and `jdbc` as users set them up, alone and together."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import kinds
from tests.support.kinds import KINDS, Service
from tests.support.lake import ids, write
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.s3_proxy import S3Proxy
from tests.support.testbed import S3, setting, unique

EXAMPLES = """
[[catalog.hms]]
name = "hms_prod"
metastore-uri = "{hms}"
s3-storage = {{ region = "us-east-1", access-key = "{key}", secret-key = "{secret}" }}

[[catalog.glue]]
name = "glue_prod"
aws-glue-region = "us-west-2"
aws-glue-access-key = "{key}"
aws-glue-secret-key = "{secret}"
aws-glue-endpoint = "{glue}"
"""


@pytest.fixture
def s3() -> S3:
    return S3.of("S3")


@pytest.fixture(params=["hms", "glue", "postgres"])
def service(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Service]:
    with KINDS[request.param].start(tmp_path) as started:
        yield started


def test_the_two_example_blocks(lakemoor: Lakemoor, s3: S3) -> None:
    lakemoor.configure(EXAMPLES.format(hms=setting("HMS"), glue=setting("AWS"), key=s3.key, secret=s3.secret))
    lakemoor.environment["AWS_ENDPOINT_URL_S3"] = s3.endpoint  # the blocks leave S3 at its usual address
    table, glue = unique("t"), kinds.glue("us-west-2")
    schema = glue.new_schema()
    write(kinds.hms().peer, f"default.{table}", ids([1, 2]))
    write(glue.peer, f"{schema}.t", ids([2, 3]))
    with lakemoor.session() as session:
        catalogs = {row["name"]: row["type"] for row in session.rows("show catalogs")}
        assert (catalogs["hms_prod"], catalogs["glue_prod"]) == ("hms", "glue")
        session.rows("use catalog hms_prod")
        assert "default" in first_column(session.rows("show schemas"))
        session.rows("use hms_prod.default")
        assert table in first_column(session.rows("show tables"))
        assert session.rows(f"select id from {table} join glue_prod.{schema}.t using (id)") == [{"id": 2}]
        assert session.rows(f"insert into glue_prod.{schema}.t select id from {table}") == [{"count": 2}]
        assert session.rows(f"create table {table}_copy as select * from glue_prod.{schema}.t") == [{"count": 4}]


@pytest.mark.parametrize("way", ["attach", "toml"])
def test_a_join_of_three_catalogs_with_two_in_one_bucket(lakemoor: Lakemoor, s3: S3, way: str) -> None:
    services = {"hive": kinds.hms(), "glue": kinds.glue(), "rest": kinds.rest()}
    names, catalogs, keys = [], {}, {}
    with S3Proxy(s3.endpoint) as proxy:
        for number, (name, service) in enumerate(services.items()):
            schema = service.new_schema()
            table = write(service.peer, f"{schema}.t", ids([number, 7]), location=f"s3://lake/{schema}/t")
            names.append(f"{name}.{schema}.t")
            catalogs[name] = service.connection
            if name != "rest":
                keys[schema] = replace(s3.confined_to(table.location()), endpoint=proxy.url)
                catalogs[name] = service.connection.having(**keys[schema].options)
        lakemoor.configure("".join(catalog.toml(name) for name, catalog in catalogs.items() if way == "toml"))
        attach = [step for name, catalog in catalogs.items() for step in catalog.attach(name) if way == "attach"]
        join = "SELECT a.id FROM {} a JOIN {} b ON a.id = b.id JOIN {} c ON b.id = c.id".format(*names)
        assert lakemoor.column(*attach, join) == [7]
    assert {schema: proxy.keys_for(schema) for schema in keys} == {schema: {own.key} for schema, own in keys.items()}


def test_a_table_goes_to_its_own_location_or_else_its_schemas(lakemoor: Lakemoor, service: Service) -> None:
    schema, folder = unique("s"), f"s3://lake/{unique('chosen')}"
    lakemoor.run(
        *service.connection.having(WAREHOUSE=f"{folder}/warehouse").attach("c"),
        f"CREATE SCHEMA c.{schema} LOCATION '{folder}/schema'",
        f"CREATE TABLE c.{schema}.t (id BIGINT)",
        f"CREATE TABLE c.{schema}.u (id BIGINT) WITH (location = '{folder}/own')",
    ).succeeded()
    assert service.peer.load_namespace_properties(schema)["location"] == f"{folder}/schema"
    assert service.peer.load_table((schema, "t")).location().startswith(f"{folder}/schema/")
    assert service.peer.load_table((schema, "u")).location() == f"{folder}/own"


def test_a_new_schema_puts_its_tables_in_the_warehouse(lakemoor: Lakemoor, service: Service) -> None:
    schema, warehouse = unique("s"), f"s3://lake/{unique('warehouse')}"
    attach = service.connection.having(WAREHOUSE=warehouse).attach("c")
    lakemoor.run(*attach, f"CREATE SCHEMA c.{schema}", f"CREATE TABLE c.{schema}.t (id BIGINT)").succeeded()
    assert service.peer.load_table((schema, "t")).location().startswith(f"{warehouse}/")


@pytest.mark.parametrize("service", ["glue", "postgres"], indirect=True)
def test_a_table_with_nowhere_to_go_asks_for_a_warehouse(lakemoor: Lakemoor, service: Service) -> None:
    options = {key: value for key, value in service.connection.options.items() if key != "WAREHOUSE"}
    attach = replace(service.connection, options=options).attach("c")
    lakemoor.run(*attach, f"CREATE TABLE c.{service.new_schema()}.t (id BIGINT)").failed("WAREHOUSE")
