"""Looks for credentials wherever a server could have left them."""

import base64
from urllib.parse import quote

from tests.registered.api import Api, Catalog
from tests.support.lakemoor import Lakemoor


def assert_nowhere(api: Api, lakemoor: Lakemoor, *secrets: str) -> None:
    """In no reply so far, in nothing that the API tells of a catalog, in no log and in no file of the home."""
    for each in api.ids():
        catalog = Catalog(api, each)
        catalog.get(), catalog.runs(), catalog.log()
    api.http.rows("FROM system.queries"), api.http.rows("SHOW CATALOGS"), api.http.rows("SHOW SECRETS")
    api.http.request("GET", "/metrics")

    files = [*lakemoor.home.rglob("*"), *lakemoor.home.parent.glob("server-*.log")]
    assert lakemoor.home / "state.db" in files
    places = {str(file): file.read_bytes() for file in files if file.is_file() and file.name != "lakemoor.toml"}
    places |= {f"reply {number}: {reply[:1000]}": reply.encode() for number, reply in enumerate(api.heard)}
    for secret in secrets:
        assert [place for place, content in places.items() if any(form in content for form in _forms(secret))] == []


def _forms(secret: str) -> list[bytes]:
    plain = secret.encode()
    return [plain, quote(secret, safe="").encode(), plain.hex().encode(), base64.b64encode(plain).rstrip(b"=")]
