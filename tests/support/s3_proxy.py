"""Stands in front of a real S3 or Azurite, to see which keys ask for which file and to refuse some."""

import http.client
import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urlsplit

from tests.support.server import Reply, Request, Server


@dataclass(frozen=True)
class Access:
    key: str
    """The key id; for Azure, the signature of the SAS."""
    method: str
    path: str
    region: str


def refusal(status: int, code: str, message: str = "refused") -> Reply:
    return Reply(status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode())


class S3Proxy(Server):
    def __init__(self, endpoint: str) -> None:
        super().__init__()
        self._upstream = urlsplit(endpoint).netloc
        self.accesses: list[Access] = []
        self.gate: Callable[[Access], Reply | None] = lambda _: None
        """Returns a reply of its own, or `None` to let the request through."""

    def keys_for(self, part_of_path: str) -> set[str]:
        return {access.key for access in self.accesses if part_of_path in access.path}

    def answer(self, request: Request) -> Reply:
        signer = re.search(r"Credential=([^/]+)/\d+/([^/]+)/", request.headers.get("Authorization", ""))
        key, region = signer.groups() if signer else (request.query.get("sig", ""), "")
        access = Access(key, request.method, request.path, region)
        self.accesses.append(access)
        return self.gate(access) or self._forward(request)

    def _forward(self, request: Request) -> Reply:
        # The Host header is kept, because the signature covers it.
        with closing(http.client.HTTPConnection(self._upstream)) as connection:
            connection.request(request.method, request.target, request.body or None, dict(request.headers))
            reply = connection.getresponse()
            headers = {name.title(): value for name, value in reply.getheaders()}
            headers.pop("Transfer-Encoding", None)
            return Reply(reply.status, reply.read(), headers)
