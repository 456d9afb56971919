"""The real servers, as `testbed env` describes them."""

import json
import os
import uuid
from dataclasses import dataclass, replace

import botocore.session
from botocore.client import BaseClient

_BOTOCORE = botocore.session.Session()  # one for all, because each loads the services' models anew


def setting(name: str) -> str:
    if f"TESTBED_{name}" not in os.environ:
        raise RuntimeError(f"TESTBED_{name} is not set; tests/run starts the servers and sets it")
    return os.environ[f"TESTBED_{name}"]


def unique(prefix: str) -> str:
    """A name that no other test uses on the shared servers."""
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


@dataclass(frozen=True)
class S3:
    """A store with the bucket `lake`."""

    endpoint: str
    key: str
    secret: str
    region: str
    token: str = ""

    @staticmethod
    def of(service: str) -> "S3":
        return S3(setting(service), setting("KEY"), setting("SECRET"), setting("REGION"))

    @property
    def pyiceberg(self) -> dict[str, str]:
        return {
            "s3.endpoint": self.endpoint,
            "s3.access-key-id": self.key,
            "s3.secret-access-key": self.secret,
            "s3.region": self.region,  # without it, pyarrow asks AWS
        }

    @property
    def options(self) -> dict[str, str]:
        return {f"S3_{name}": value for name, value in self._settings().items()}

    @property
    def attach_options(self) -> str:
        return ", ".join(f"{name} '{value}'" for name, value in self.options.items())

    @property
    def secret_options(self) -> str:
        return ", ".join(f"{name} '{value}'" for name, value in self._settings().items())

    @property
    def toml(self) -> str:
        pairs = (f'{name.lower().replace("_", "-")} = "{value}"' for name, value in self._settings().items())
        return f"s3-storage = {{ {', '.join(pairs)}, path-style-access = true }}"

    def files(self, folder: str) -> set[str]:
        listing = self._client("s3").list_objects_v2(Bucket="lake", Prefix=f"{folder.removeprefix('s3://lake/')}/")
        return {f"s3://lake/{item['Key']}" for item in listing.get("Contents", [])}

    def read(self, file: str) -> bytes:
        return self._client("s3").get_object(Bucket="lake", Key=file.removeprefix("s3://lake/"))["Body"].read()

    def confined_to(self, folder: str) -> "S3":
        """New keys, which the server lets into this folder only."""
        resource = f"arn:aws:s3:::{folder.removeprefix('s3://')}/*"
        allow = {"Effect": "Allow", "Action": ["s3:*"], "Resource": [resource]}
        keys = self._assume_role(Policy=json.dumps({"Version": "2012-10-17", "Statement": [allow]}))
        return replace(self, key=keys["AccessKeyId"], secret=keys["SecretAccessKey"], token=keys["SessionToken"])

    def temporary_keys(self) -> dict[str, str]:
        """New keys from STS, under the names by which a catalog vends them."""
        keys = self._assume_role()
        return {
            "s3.access-key-id": keys["AccessKeyId"],
            "s3.secret-access-key": keys["SecretAccessKey"],
            "s3.session-token": keys["SessionToken"],
        }

    def _assume_role(self, **limits: str) -> dict[str, str]:
        role = "arn:aws:iam::000000000000:role/lake"
        return self._client("sts").assume_role(RoleArn=role, RoleSessionName="tests", **limits)["Credentials"]

    def _settings(self) -> dict[str, str]:
        settings = {"ENDPOINT": self.endpoint, "REGION": self.region, "ACCESS_KEY": self.key, "SECRET_KEY": self.secret}
        return settings | ({"SESSION_TOKEN": self.token} if self.token else {})

    def _client(self, service: str) -> BaseClient:
        return _BOTOCORE.create_client(
            service,
            endpoint_url=self.endpoint,
            region_name=self.region,
            aws_access_key_id=self.key,
            aws_secret_access_key=self.secret,
            aws_session_token=self.token or None,
        )
