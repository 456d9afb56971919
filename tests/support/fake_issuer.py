"""An OpenID provider whose keys and claims a test chooses, and tokens from the testbed's real one."""

import base64
import hmac
import json
import time
import uuid
from typing import Any

import requests
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.support.connection import toml_table
from tests.support.server import Reply, Request, Server
from tests.support.testbed import setting

Json = dict[str, Any]
AUDIENCE = "lakemoor"


def encode(part: bytes | Json) -> str:
    content = part if isinstance(part, bytes) else json.dumps(part).encode()
    return base64.urlsafe_b64encode(content).decode().rstrip("=")


def claims_of(token: str) -> Json:
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


def real_token() -> str:
    form = {"grant_type": "client_credentials", "scope": "catalog"}
    grant = requests.post(f"{setting('OIDC')}/token", form, auth=(setting("KEY"), setting("SECRET")))
    return grant.json()["access_token"]


def real_provider(**changes: str) -> str:
    return toml_table("auth.oidc", {"issuer": setting("OIDC"), "audience": setting("KEY")} | changes)


class RsaKey:
    algorithm = "RS256"

    def __init__(self) -> None:
        self.id = uuid.uuid4().hex
        self._key = rsa.generate_private_key(public_exponent=65537, key_size=2048)

    @property
    def public(self) -> Json:
        modulus = self._key.public_key().public_numbers().n.to_bytes(256)
        return {"kty": "RSA", "use": "sig", "kid": self.id, "n": encode(modulus), "e": "AQAB"}

    def public_bytes(self, encoding: Encoding, form: PublicFormat) -> bytes:
        return self._key.public_key().public_bytes(encoding, form)

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message, padding.PKCS1v15(), hashes.SHA256())


class EllipticKey:
    algorithm = "ES256"

    def __init__(self) -> None:
        self.id = uuid.uuid4().hex
        self._key = ec.generate_private_key(ec.SECP256R1())

    @property
    def public(self) -> Json:
        point = self._key.public_key().public_numbers()
        place = {"x": encode(point.x.to_bytes(32)), "y": encode(point.y.to_bytes(32))}
        return {"kty": "EC", "use": "sig", "kid": self.id, "crv": "P-256", **place}

    def sign(self, message: bytes) -> bytes:
        halves = decode_dss_signature(self._key.sign(message, ec.ECDSA(hashes.SHA256())))
        return b"".join(half.to_bytes(32) for half in halves)


class SharedKey:
    algorithm = "HS256"

    def __init__(self, key_id: str, secret: bytes) -> None:
        self.id, self._secret = key_id, secret

    @property
    def public(self) -> Json:
        return {"kty": "oct", "kid": self.id, "alg": self.algorithm, "k": encode(self._secret)}

    def sign(self, message: bytes) -> bytes:
        return hmac.digest(self._secret, message, "sha256")


Key = RsaKey | EllipticKey | SharedKey


class FakeIssuer(Server):
    def __init__(self) -> None:
        super().__init__()
        self.key = RsaKey()
        self.published = [self.key.public]
        self.key_fetches = 0

    def toml(self, **options: str) -> str:
        return toml_table("auth.oidc", {"issuer": self.url, "audience": AUDIENCE} | options)

    def token(self, key: Key | None = None, header: Json | None = None, **claims: object) -> str:
        """For `carol`, unless the claims say otherwise. `None` leaves one out."""
        key = key or self.key
        usual = {"iss": self.url, "aud": AUDIENCE, "sub": "carol", "exp": int(time.time()) + 3600}
        given = {name: value for name, value in (usual | claims).items() if value is not None}
        head = {"typ": "JWT", "alg": key.algorithm, "kid": key.id} | (header or {})
        signed = f"{encode(head)}.{encode(given | {'jti': uuid.uuid4().hex})}"
        return f"{signed}.{encode(key.sign(signed.encode()))}"

    def answer(self, request: Request) -> Reply:
        if request.path == "/.well-known/openid-configuration":
            return Reply.json({"issuer": self.url, "jwks_uri": f"{self.url}/keys"})
        if request.path == "/keys":
            self.key_fetches += 1
            return Reply.json({"keys": self.published})
        return Reply(404)
