"""Writes through a real REST catalog."""

from dataclasses import dataclass

import pytest
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import Table

from tests.support.lake import ids, ids_in, write
from tests.support.lakemoor import Lakemoor, cells
from tests.support.testbed import S3, setting, unique


@dataclass(frozen=True)
class Rest:
    s3: S3
    catalog: RestCatalog
    schema: str

    @property
    def use(self) -> list[str]:
        attach = f"ATTACH '{setting('REST')}' AS rest (TYPE iceberg_rest, {self.s3.attach_options})"
        return [attach, f"USE rest.{self.schema}"]

    def table(self, name: str) -> Table:
        return self.catalog.load_table((self.schema, name))


@pytest.fixture
def rest() -> Rest:
    s3, schema = S3.of("REST_S3"), unique("s")
    catalog = RestCatalog("rest", uri=setting("REST"), **s3.pyiceberg)
    catalog.create_namespace(schema, {"location": f"s3://lake/{schema}"})
    return Rest(s3, catalog, schema)


def test_create_and_drop_a_schema(lakemoor: Lakemoor, rest: Rest) -> None:
    name = unique("s")
    assert name in cells(lakemoor.rows(*rest.use, f"CREATE SCHEMA rest.{name}", "SHOW SCHEMAS FROM rest"))
    assert (name,) in rest.catalog.list_namespaces()
    lakemoor.run(*rest.use, f"DROP SCHEMA rest.{name}").succeeded()
    assert (name,) not in rest.catalog.list_namespaces()


def test_create_and_insert(lakemoor: Lakemoor, rest: Rest) -> None:
    lakemoor.run(
        *rest.use, "CREATE TABLE t (id BIGINT, ts TIMESTAMP) PARTITIONED BY (day(ts), bucket(8, id))"
    ).succeeded()
    assert lakemoor.rows(*rest.use, "INSERT INTO t VALUES (1, NOW()), (2, NULL)") == [{"count": 2}]
    assert lakemoor.column(*rest.use, "INSERT INTO t VALUES (3, NOW())", "SELECT id FROM t ORDER BY id") == [1, 2, 3]
    assert ids_in(rest.table("t")) == [1, 2, 3]
    assert [str(field.transform) for field in rest.table("t").spec().fields] == ["day", "bucket[8]"]


def test_create_table_as(lakemoor: Lakemoor, rest: Rest) -> None:
    write(rest.catalog, f"{rest.schema}.source", ids(range(10)), location=f"s3://lake/{rest.schema}/source")
    assert lakemoor.rows(*rest.use, "CREATE TABLE t AS SELECT id FROM source WHERE id > 6") == [{"count": 3}]
    assert ids_in(rest.table("t")) == [7, 8, 9]


def test_a_failed_create_table_as_leaves_no_table(lakemoor: Lakemoor, rest: Rest) -> None:
    lakemoor.run(*rest.use, "CREATE TABLE t AS SELECT CAST(v AS INT) AS id FROM (VALUES ('1'), ('x')) AS r(v)").failed()
    assert rest.catalog.list_tables(rest.schema) == []


def test_an_explicit_location_is_used(lakemoor: Lakemoor, rest: Rest) -> None:
    location = f"s3://lake/{unique('elsewhere')}"
    create = f"CREATE TABLE t (id BIGINT) WITH (location = '{location}')"
    lakemoor.run(*rest.use, create, "INSERT INTO t VALUES (1)").succeeded()
    assert rest.table("t").location() == location
    assert any(file.endswith(".parquet") for file in rest.s3.files(location))


def test_drop_keeps_the_files_and_a_reused_name_gets_a_new_folder(lakemoor: Lakemoor, rest: Rest) -> None:
    with lakemoor.session(*rest.use, "CREATE TABLE t (id BIGINT)", "INSERT INTO t VALUES (1)") as session:
        assert session.rows("SELECT id FROM t") == [{"id": 1}]
        first = rest.table("t").location()
        files = rest.s3.files(first)
        assert any(file.endswith(".parquet") for file in files)

        session.rows("DROP TABLE t")
        assert rest.catalog.list_tables(rest.schema) == []
        session.rows("CREATE TABLE t (id BIGINT)")
        session.rows("INSERT INTO t VALUES (2)")
        assert session.rows("SELECT id FROM t") == [{"id": 2}]
    assert rest.table("t").location() != first
    assert rest.s3.files(first) == files


def test_a_taken_name_is_refused(lakemoor: Lakemoor, rest: Rest) -> None:
    create = "CREATE TABLE orders (id BIGINT)"
    lakemoor.run(*rest.use, create, "INSERT INTO orders VALUES (1)", create).failed("orders", "already exists")
    lakemoor.run(*rest.use, "CREATE TABLE IF NOT EXISTS orders (other INT)").succeeded()
    assert ids_in(rest.table("orders")) == [1]
