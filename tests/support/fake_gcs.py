"""Google Cloud Storage's XML API for the bucket `lake`, and the token service of a Google machine."""

import base64
import hashlib
import json
import re
import uuid
from pathlib import Path
from urllib.parse import unquote
from xml.sax.saxutils import escape

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.s3_proxy import refusal
from tests.support.server import Reply, Request, Server

_PAGE = 2
"""Listings are cut short, so that a client has to page."""


class FakeGcs(Server):
    def __init__(self) -> None:
        super().__init__()
        self.objects: dict[str, bytes] = {}
        self.tokens = {"token-of-the-machine"}
        """Accepted beside the JWTs that an admitted service account signs."""
        self._accounts: list[rsa.RSAPublicKey] = []
        self._uploads: dict[str, dict[int, bytes]] = {}

    @property
    def machine(self) -> dict[str, str]:
        """The environment of a process on a Google machine."""
        return dict.fromkeys(["GCE_METADATA_HOST", "GCE_METADATA_IP"], self.url.removeprefix("http://"))

    def service_account(self, file: Path, admitted: bool = True) -> str:
        """Writes a new key file, and gives its path."""
        key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        if admitted:
            self._accounts.append(key.public_key())
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        account = {
            "type": "service_account",
            "client_email": "tests@example.invalid",
            "private_key_id": "1",
            "private_key": key.private_bytes(*form).decode(),
            "token_uri": f"{self.url}/token",
        }
        file.write_text(json.dumps(account))
        return str(file)

    def answer(self, request: Request) -> Reply:
        reply = self._serve(request)
        if request.method == "HEAD":
            return Reply(reply.status, b"", reply.headers | {"Content-Length": str(len(reply.body))})
        return reply

    def _serve(self, request: Request) -> Reply:
        if request.path.startswith("/computeMetadata/") and request.headers.get("Metadata-Flavor") == "Google":
            return Reply.json({"access_token": "token-of-the-machine", "expires_in": 3600, "token_type": "Bearer"})
        if not self._admits(request.headers.get("Authorization", "").removeprefix("Bearer ")):
            return refusal(403, "AccessDenied", "Access denied.")
        bucket, _, name = unquote(request.path[1:]).partition("/")
        if bucket != "lake":
            return refusal(404, "NoSuchBucket")
        if not name:
            return self._list(request.query)
        if "uploads" in request.query or "uploadId" in request.query:
            return self._upload(request, name)
        if request.method == "PUT":
            if request.headers.get("x-goog-if-generation-match") == "0" and name in self.objects:
                return refusal(412, "PreconditionFailed")
            self.objects[name] = request.body
            return Reply(200, headers=_describe(request.body))
        if name not in self.objects:
            return refusal(404, "NoSuchKey")
        if request.method == "DELETE":
            del self.objects[name]
            return Reply(204)
        return _content(self.objects[name], request.headers.get("Range", ""))

    def _admits(self, token: str) -> bool:
        signed, _, signature = token.rpartition(".")
        for account in self._accounts if signed else []:
            try:
                proof = base64.urlsafe_b64decode(f"{signature}==")
                account.verify(proof, signed.encode(), padding.PKCS1v15(), hashes.SHA256())
            except InvalidSignature:
                continue
            return True
        return token in self.tokens

    def _list(self, query: dict[str, str]) -> Reply:
        prefix, delimiter, entries = query.get("prefix", ""), query.get("delimiter"), {}
        for name, data in sorted(self.objects.items()):
            if not name.startswith(prefix):
                continue
            if delimiter and delimiter in name[len(prefix) :]:
                folder = name[: name.index(delimiter, len(prefix)) + 1]
                entries[folder] = f"<CommonPrefixes><Prefix>{escape(folder)}</Prefix></CommonPrefixes>"
            else:
                facts = f"<Size>{len(data)}</Size><LastModified>2026-01-01T00:00:00.000Z</LastModified>"
                entries[name] = f"<Contents><Key>{escape(name)}</Key>{facts}</Contents>"
        start = int(query.get("continuation-token", 0))
        page = "".join(list(entries.values())[start : start + _PAGE])
        if start + _PAGE < len(entries):
            page += f"<IsTruncated>true</IsTruncated><NextContinuationToken>{start + _PAGE}</NextContinuationToken>"
        return _xml("ListBucketResult", page)

    def _upload(self, request: Request, name: str) -> Reply:
        if "uploads" in request.query:
            self._uploads[upload := uuid.uuid4().hex] = {}
            return _xml("InitiateMultipartUploadResult", f"<UploadId>{upload}</UploadId>")
        if request.method == "PUT":
            self._uploads[request.query["uploadId"]][int(request.query["partNumber"])] = request.body
            return Reply(200, headers=_describe(request.body))
        parts = self._uploads.pop(request.query["uploadId"])
        if request.method == "DELETE":
            return Reply(204)
        self.objects[name] = b"".join(parts[number] for number in sorted(parts))
        return _xml("CompleteMultipartUploadResult", f"<ETag>{_describe(self.objects[name])['ETag']}</ETag>")


def _describe(data: bytes) -> dict[str, str]:
    etag = f'"{hashlib.md5(data).hexdigest()}"'
    return {"ETag": etag, "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT", "x-goog-generation": "1"}


def _content(data: bytes, wanted: str) -> Reply:
    bounds = re.fullmatch(r"bytes=(\d*)-(\d*)", wanted)
    if not bounds:
        return Reply(200, data, _describe(data))
    first, last = bounds.groups()
    start = int(first) if first else max(0, len(data) - int(last))
    end = min(len(data), int(last) + 1) if first and last else len(data)
    return Reply(206, data[start:end], _describe(data) | {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"})


def _xml(root: str, content: str) -> Reply:
    return Reply(200, f"<{root}>{content}</{root}>".encode(), {"Content-Type": "application/xml"})
