"""Checks AWS Signature Version 4 as a service does, by signing the request again with botocore."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support.server import Request

_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d{8}/([^/]+)/([^/]+)/aws4_request, ?SignedHeaders=([^,]+), ?Signature=(\w+)"
)


class BadSignature(Exception):
    """The request is unsigned, signed by an unknown key, or signed wrongly."""


@dataclass(frozen=True)
class Signer:
    key: str
    region: str
    service: str


def verify(request: Request, secrets: Mapping[str, str]) -> Signer:
    """Who signed `request`, given the secret key of each key id. Raises `BadSignature`."""
    found = _AUTHORIZATION.fullmatch(request.headers.get("Authorization", ""))
    if not found:
        raise BadSignature("The request is not signed")
    key, region, service, signed_headers, signature = found.groups()
    if key not in secrets:
        raise BadSignature("The security token included in the request is invalid")
    names = signed_headers.split(";")
    if not {"host", "x-amz-date"} <= set(names) or any(name not in request.headers for name in names):
        raise BadSignature("The signed headers are incomplete")
    payload_hashes = [None, hashlib.sha256(request.body).hexdigest(), *(["UNSIGNED-PAYLOAD"] * (service == "s3"))]
    if request.headers.get("X-Amz-Content-SHA256") not in payload_hashes:
        raise BadSignature("The body does not match its hash")

    url = f"http://{request.headers['Host']}{request.target}"
    again = AWSRequest(request.method, url, {name: request.headers[name] for name in names}, request.body)
    again.context["timestamp"] = request.headers["X-Amz-Date"]
    # S3 alone signs the path as it is sent; other services encode it once more.
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(Credentials(key, secrets[key]), service, region)
    signer.headers_to_sign = lambda signed: signed.headers  # botocore would leave out some, such as User-Agent
    if signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again) != signature:
        raise BadSignature("The request signature we calculated does not match the signature you provided")
    return Signer(key, region, service)
