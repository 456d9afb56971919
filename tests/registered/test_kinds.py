"""Every kind of catalog is tested, registered, refreshed and read, with its credentials among its options."""

from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.registered.api import Api, Catalog, changes, started
from tests.registered.leaks import assert_nowhere
from tests.support.connection import Connection
from tests.support.kinds import KINDS, glue
from tests.support.lake import ids, write
from tests.support.lakemoor import Lakemoor

STEPS = ["reach", "authenticate", "list schemas", "read table metadata"]


def credentials_of(connection: Connection) -> list[str]:
    options = connection.definition()["options"]
    found = [options.get(key) for key in ("token", "client_secret", "secret_access_key", "s3_secret_key")]
    return [each for each in (*found, urlsplit(connection.location).password) if each]


@pytest.mark.parametrize("kind", KINDS)
def test_from_the_first_test_to_a_restart(lakemoor: Lakemoor, tmp_path: Path, kind: str) -> None:
    (tmp_path / "service").mkdir()
    with KINDS[kind].start(tmp_path / "service") as service:
        schema, connection = service.new_schema(), service.connection
        write(service.peer, f"{schema}.t", ids([1, 2]), location=service.location_of(schema, "t"))

        with started(lakemoor, **connection.environment) as api:
            # Other tests leave broken tables in the shared servers.
            test = api.call("POST /catalogs/test", connection.having(SCHEMAS=[schema]).definition())
            assert [(step["name"], step["ok"]) for step in test["steps"]] == [(step, True) for step in STEPS], test
            assert test["ok"] and schema in test["schemas"]

            catalog = api.register(connection.definition(), schemas=[schema])
            assert (catalog.get()["type"], catalog.get()["status"]) == (connection.kind, "ready")
            assert (catalog.schemas(), catalog.tables(schema), catalog.columns()) == ([schema], ["t"], ["id"])
            assert catalog.read(f"{schema}.t").values == [1, 2]

            write(service.peer, f"{schema}.u", ids([3]), location=service.location_of(schema, "u"))
            assert catalog.tables(schema) == ["t"]
            assert changes(catalog.refresh()) == {"added": [f"{schema}.u"]}

            shown = catalog.get()
            catalog.edit(location=shown["location"], options=shown["options"])
            assert catalog.get() == shown
            assert_nowhere(api, lakemoor, *credentials_of(connection))

        with started(lakemoor, **connection.environment) as api:
            catalog = Catalog(api, catalog.id)
            assert (catalog.tables(schema), catalog.read(f"{schema}.u").values) == (["t", "u"], [3])


def test_a_role_reaches_another_accounts_glue(api: Api) -> None:
    service = glue()
    schema = service.new_schema()
    role = {"ROLE_ARN": "arn:aws:iam::210987654321:role/partner", "EXTERNAL_ID": "agreed"}
    other = api.register(service.connection.having(**role).definition())
    assert (schema in other.schemas(), other.get()["options"]["role_arn"]) == (False, role["ROLE_ARN"])
    assert (
        schema in api.call(f"POST {other.path}/test", {"options": dict.fromkeys(role), "schemas": [schema]})["schemas"]
    )
