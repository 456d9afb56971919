"""A database of a test's own in the testbed's PostgreSQL or MariaDB."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlsplit

from pyiceberg.catalog.sql import SqlCatalog
from sqlalchemy import NullPool, create_engine

from tests.support.testbed import setting, unique

SERVERS = ["postgres", "mariadb"]


@dataclass(frozen=True)
class Database:
    server: str
    name: str
    user: str
    password: str

    @property
    def address(self) -> str:
        return urlsplit(setting(self.server.upper())).netloc.rpartition("@")[2]

    @property
    def url(self) -> str:
        return self.bare_url.replace("://", f"://{self.user}:{quote(self.password, safe='')}@")

    @property
    def bare_url(self) -> str:
        """Without the user and password."""
        return f"{'postgresql' if self.server == 'postgres' else 'mysql'}://{self.address}/{self.name}"

    @property
    def ca(self) -> Path:
        return Path(setting(f"{self.server.upper()}_CA"))

    def execute(self, *statements: str) -> list[tuple[Any, ...]]:
        """The last statement's rows."""
        with create_engine(self._python_url(), isolation_level="AUTOCOMMIT", poolclass=NullPool).connect() as client:
            for statement in statements:
                result = client.exec_driver_sql(statement.replace("%", "%%"))
            return [tuple(row) for row in result] if result.returns_rows else []

    def for_new_user(self, needs: str = "any", password: str = "a-users-password") -> Self:
        """`needs` is `any`, `tls`, `cert` (a client certificate) or, in PostgreSQL, `plain` (no TLS)."""
        user = unique(needs)
        if self.server == "postgres":
            self.execute(f"CREATE USER {user} PASSWORD '{password}'", f"GRANT ALL ON SCHEMA public TO {user}")
        else:
            requirement = {"any": "NONE", "tls": "SSL", "cert": "X509"}[needs]
            self.execute(f"GRANT ALL ON {self.name}.* TO {user} IDENTIFIED BY '{password}' REQUIRE {requirement}")
        return replace(self, user=user, password=password)

    def end_sessions_of(self, user: str) -> int:
        """How many there were."""
        if self.server == "postgres":
            ending = f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = '{user}'"
            return len(self.execute(ending))
        sessions = self.execute(f"SELECT id FROM information_schema.processlist WHERE user = '{user}'")
        self.execute(f"KILL USER {user}")
        return len(sessions)

    def pyiceberg(self, warehouse: str, name: str = "default", **storage: str) -> SqlCatalog:
        """Creates the catalog's two tables if they are missing."""
        catalog = SqlCatalog(name, uri=self._python_url(), warehouse=warehouse, **storage)
        catalog.engine.dispose()
        catalog.engine = create_engine(self._python_url(), poolclass=NullPool)  # holds no connection open
        return catalog

    def _python_url(self) -> str:
        return self.url.replace("://", "+psycopg2://" if self.server == "postgres" else "+pymysql://")


@contextmanager
def new_database(server: str) -> Iterator[Database]:
    url = urlsplit(setting(server.upper()))
    first, name = Database(server, url.path[1:], url.username, url.password), unique("catalog")
    first.execute(f"CREATE DATABASE {name}")
    yield replace(first, name=name)
    first.execute(f"DROP DATABASE {name}" + (" WITH (FORCE)" if server == "postgres" else ""))
