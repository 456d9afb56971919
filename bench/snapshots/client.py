"""A server whose catalog `lake` is the slow REST one, and the console's calls to it."""

import http.client
import json
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from bench.answer import EngineError
from bench.lakemoor import Lakemoor
from bench.rest_catalog import RestCatalog
from bench.server.clients import HTTP, Login, connect
from bench.server.process import ADMIN, USERS, Server, serve_in


def serve_catalog(ours: Lakemoor, home: str, catalog: RestCatalog) -> AbstractContextManager[Server]:
    # Registering it would run the connection test, which looks for files that these tables do not have.
    return serve_in(ours, home, f'[catalogs.lake]\ntype = "iceberg_rest"\nuri = "{catalog.url}"\n')


def refresh(server: Server) -> float:
    """The seconds that it took."""
    with connect(HTTP, Login(server, ADMIN)) as run:
        return run("REFRESH CATALOG lake").seconds


class Console:
    def __init__(self, server: Server) -> None:
        self._connection = http.client.HTTPConnection(server.urls["http"].removeprefix("http://"))
        self._headers = {"Authorization": f"Bearer {server.tokens[USERS[0]]}", "Content-Type": "application/json"}

    def post(self, path: str, body: Mapping[str, str]) -> tuple[dict[str, Any], float]:
        """The reply, and the seconds until it was parsed."""
        start = time.perf_counter()
        try:
            self._connection.request("POST", f"/api/v1/{path}", json.dumps(body).encode(), self._headers)
            response = self._connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise EngineError(f"{path}: {error}") from error
        if response.status != http.client.OK:
            raise EngineError(f"{path}: {response.status} {content[:300].decode(errors='replace')}")
        return json.loads(content), time.perf_counter() - start

    def close(self) -> None:
        self._connection.close()
