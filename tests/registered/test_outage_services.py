"""Outages of the catalogs that are neither plain REST nor Hive Metastore."""

from pathlib import Path

import pytest

from tests.registered.api import Api
from tests.registered.clock import distant
from tests.registered.upstream import IN_REPAIR
from tests.support.connection import Connection
from tests.support.database import new_database
from tests.support.delta import Delta
from tests.support.fake_delta_services import DeltaUnity
from tests.support.kinds import KINDS
from tests.support.lake import ids, write
from tests.support.relay import Relay


@pytest.mark.parametrize("kind", ["glue", "postgres", "mariadb"])
def test_the_snapshots_version_is_served(api: Api, tmp_path: Path, kind: str) -> None:
    with KINDS[kind].start(tmp_path) as service, Relay(service.address) as relay:
        schema = service.new_schema()
        table = write(service.peer, f"{schema}.t", ids([1, 2]))
        definition = service.connection.moved(service.address, relay.address).definition()
        catalog = api.register(definition, schemas=[schema], refresh=distant())
        table.append(ids([3]))
        relay.go_down()
        result = catalog.read(f"{schema}.t")
        assert (result.values, result.from_snapshot, catalog.get()["status"]) == ([1, 2], True, "error")


def test_a_database_that_refuses_the_login_is_no_outage(api: Api, tmp_path: Path) -> None:
    with new_database("postgres") as database:
        peer, user = database.pyiceberg(tmp_path.as_uri()), database.for_new_user()
        peer.create_namespace("s")
        write(peer, "s.t", ids([1, 2]))
        database.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {user.user}")
        login = {"username": user.user, "password": user.password}
        catalog = api.register({"type": "jdbc", "location": database.bare_url, "options": login}, refresh=distant())
        database.execute(f"ALTER USER {user.user} PASSWORD 'another'")
        database.end_sessions_of(user.user)
        catalog.unreadable("password")


@pytest.mark.parametrize("managed", [False, True], ids=["external", "managed"])
def test_a_delta_table_is_served_unless_unity_manages_its_commits(api: Api, tmp_path: Path, managed: bool) -> None:
    table = Delta(tmp_path / "t", ids([1]), ids([2]))
    with DeltaUnity(tmp_path) as unity:
        unity.add(table.folder.as_uri())
        if managed:
            table.use_in_commit_timestamps(10, 20, features=["catalogManaged"])
            feature = {"delta.feature.catalogManaged": "supported"}
            unity.add(table.folder.as_uri(), table_type="MANAGED", properties=feature)
            unity.latest_version = 1
        connection = Connection(unity.kind, unity.location, unity.options, unity.secret)
        catalog = api.register(connection.definition(), refresh=distant())
        assert catalog.read().values == [1, 2]
        unity.answer = lambda _: IN_REPAIR
        if managed:
            assert catalog.unreadable()["kind"] in ("unavailable", "unreachable")
        else:
            catalog.serves_snapshot([1, 2])
        assert api.column(f"DESCRIBE {catalog}.s.t") == ["id"]
