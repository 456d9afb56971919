"""The testbed's Azurite with the container `lake`, and Entra ID in front of it."""

import base64
import hmac
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, urlencode, urlsplit
from xml.etree import ElementTree

import requests

from tests.support.s3_proxy import refusal
from tests.support.server import Reply, Request, Server
from tests.support.testbed import setting

_VERSION = "2020-12-06"


@dataclass(frozen=True)
class Azurite:
    endpoint: str
    account: str
    key: str

    @staticmethod
    def ready() -> "Azurite":
        azurite = Azurite(setting("AZURITE"), setting("KEY"), setting("AZURITE_KEY"))
        made = requests.put(f"{azurite.endpoint}/lake?restype=container&{azurite.sas()}")
        assert made.status_code in (201, 409), made.text
        return azurite

    def sas(self, permissions: str = "rwdlac") -> str:
        """An account SAS for the Blob service."""
        expiry = "2099-01-01T00:00:00Z"
        signed = f"{self.account}\n{permissions}\nb\nsco\n\n{expiry}\n\n\n{_VERSION}\n\n"
        signature = base64.b64encode(hmac.digest(base64.b64decode(self.key), signed.encode(), "sha256"))
        return urlencode({"sv": _VERSION, "ss": "b", "srt": "sco", "sp": permissions, "se": expiry, "sig": signature})

    def files(self, folder: str) -> dict[str, bytes]:
        """By their paths in the container."""
        container = f"{self.endpoint}/lake"
        listing = requests.get(f"{container}?restype=container&comp=list&prefix={quote(folder)}/&{self.sas()}")
        names = [name.text for name in ElementTree.fromstring(listing.content).iterfind("Blobs/Blob/Name")]
        return {name: requests.get(f"{container}/{quote(name)}?{self.sas()}").content for name in names}


class EntraGateway(Server):
    """Issues tokens, and lets their bearers through to Azurite, which takes none over plain HTTP."""

    def __init__(self, azurite: Azurite) -> None:
        super().__init__()
        self._azurite = azurite
        self.endpoint = f"{self.url}/{azurite.account}"
        self.principal = {"TENANT_ID": "a-tenant", "CLIENT_ID": "an-application", "CLIENT_SECRET": "an-entra-secret"}
        self.bearers: set[str] = set()
        """The tokens with which files were reached."""

    def answer(self, request: Request) -> Reply:
        if request.path == f"/{self.principal['TENANT_ID']}/oauth2/v2.0/token":
            return self._grant(dict(parse_qsl(request.body.decode())))
        if request.path == "/identity":
            return Reply.json({"access_token": "token-of-the-machine", "expires_on": "4070908800"})
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in ("token-of-the-principal", "token-of-the-machine"):
            return refusal(403, "AuthenticationFailed")
        self.bearers.add(token)
        return self._forward(request)

    def _grant(self, form: dict[str, str]) -> Reply:
        if form.get("client_secret") != self.principal["CLIENT_SECRET"]:
            return Reply.json({"error": "invalid_client", "error_description": "AADSTS7000215: Invalid secret."}, 401)
        if form.get("scope") != "https://storage.azure.com/.default":
            return Reply.json({"error": "invalid_scope"}, 400)
        return Reply.json({"access_token": "token-of-the-principal", "token_type": "Bearer", "expires_in": 3600})

    def _forward(self, request: Request) -> Reply:
        url = f"http://{urlsplit(self._azurite.endpoint).netloc}{request.target}"
        sent = {name: value for name, value in request.headers.items() if name.lower() not in ("authorization", "host")}
        reply = requests.request(request.method, url, params=self._azurite.sas(), data=request.body, headers=sent)
        headers = {name.title(): value for name, value in reply.headers.items()}
        headers.pop("Transfer-Encoding", None)
        return Reply(reply.status_code, reply.content, headers)
