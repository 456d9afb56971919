"""The services that hand out AWS keys: STS, single sign-on, a container's agent and an instance's metadata."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import parse_qsl

from tests.support.fake_glue import Keys, authenticate
from tests.support.server import Reply, Request, Server
from tests.support.sigv4 import BadSignature
from tests.support.testbed import S3

PROOF = "proof-of-identity"
"""The token that web identity, single sign-on and the container's agent ask for."""

_INSTANCE_ROLES = "/latest/meta-data/iam/security-credentials/"


@dataclass(frozen=True)
class Grant:
    to: str
    """A role's ARN, or `sso`, `container` or `instance`."""
    keys: Keys
    expiry: float
    asked_by: str | None = None

    @property
    def expiration(self) -> str:
        return datetime.fromtimestamp(self.expiry, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class FakeAwsIdentity(Server):
    """Its keys work in the real `s3`, and are added to `accepted`, which also says who may call STS."""

    def __init__(self, s3: S3, accepted: list[Keys]) -> None:
        super().__init__()
        self._s3, self._accepted = s3, accepted
        self.roles: dict[str, str | None] = {}
        """The external id that each role demands."""
        self.grants: list[Grant] = []
        self.first_lease_seconds = 3600

    def keys_of(self, to: str) -> set[str]:
        return {grant.keys.id for grant in self.grants if grant.to == to}

    def answer(self, request: Request) -> Reply:
        if request.method == "POST":
            return self._sts(request, dict(parse_qsl(request.body.decode())))
        if request.path.startswith("/latest/"):
            return self._instance(request)
        if request.path == "/container" and request.headers["Authorization"] == PROOF:
            return self._document(self._grant("container"))
        if request.path == "/federation/credentials" and request.headers["x-amz-sso_bearer_token"] == PROOF:
            grant = self._grant("sso")
            keys = {"accessKeyId": grant.keys.id, "secretAccessKey": grant.keys.secret}
            session = {"sessionToken": grant.keys.token, "expiration": int(grant.expiry * 1000)}
            return Reply.json({"roleCredentials": keys | session})
        return Reply.json({"message": "Session token not found or invalid"}, 401)

    def _grant(self, to: str, asked_by: str | None = None) -> Grant:
        real = self._s3.temporary_keys()
        keys = Keys(real["s3.access-key-id"], real["s3.secret-access-key"], real["s3.session-token"])
        grant = Grant(to, keys, int(time.time()) + (3600 if self.grants else self.first_lease_seconds), asked_by)
        self._accepted.append(keys)
        self.grants.append(grant)
        return grant

    def _sts(self, request: Request, form: dict[str, str]) -> Reply:
        action, role, caller = form["Action"], form.get("RoleArn"), None
        if action == "AssumeRoleWithWebIdentity":
            trusted = form["WebIdentityToken"] == PROOF
        else:
            try:
                caller = authenticate(request, self._accepted).key
            except BadSignature as failure:
                return _sts_error("SignatureDoesNotMatch", str(failure))
            trusted = form.get("ExternalId") == self.roles.get(role)
        if not (trusted and role in self.roles):
            return _sts_error("AccessDenied", f"not authorized to perform: sts:{action} on resource: {role}")
        grant = self._grant(role, caller)
        credentials = _xml(
            AccessKeyId=grant.keys.id,
            SecretAccessKey=grant.keys.secret,
            SessionToken=grant.keys.token,
            Expiration=grant.expiration,
        )
        result = _xml(**{f"{action}Result": _xml(Credentials=credentials)})
        return Reply(200, _xml(**{f"{action}Response": result}).encode())

    def _instance(self, request: Request) -> Reply:
        if (request.method, request.path) == ("PUT", "/latest/api/token"):
            lifetime = "x-aws-ec2-metadata-token-ttl-seconds"
            return Reply(200, b"metadata-session", {lifetime: request.headers[lifetime]})
        if request.headers["x-aws-ec2-metadata-token"] != "metadata-session":
            return Reply(401)
        if request.path == _INSTANCE_ROLES:
            return Reply(200, b"engine")
        return self._document(self._grant("instance")) if request.path == f"{_INSTANCE_ROLES}engine" else Reply(404)

    def _document(self, grant: Grant) -> Reply:
        keys = {"AccessKeyId": grant.keys.id, "SecretAccessKey": grant.keys.secret, "Token": grant.keys.token}
        return Reply.json({"Code": "Success", "Expiration": grant.expiration} | keys)


def _xml(**elements: str) -> str:
    return "".join(f"<{name}>{content}</{name}>" for name, content in elements.items())


def _sts_error(code: str, message: str) -> Reply:
    return Reply(403, _xml(ErrorResponse=_xml(Error=_xml(Type="Sender", Code=code, Message=message))).encode())
