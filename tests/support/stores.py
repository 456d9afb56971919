"""Every scheme of storage, with each way of logging in to it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.support.azurite import Azurite
from tests.support.connection import Options, create_secret
from tests.support.fake_gcs import FakeGcs
from tests.support.testbed import S3, setting

WRONG = "bm90LXRoZS1rZXk="


@dataclass(frozen=True)
class Store:
    root: str
    options: Options
    """As in ATTACH."""
    wrong: Options
    """The same with a credential that the server refuses."""
    files: Callable[[str], dict[str, bytes]]
    """What lies in a folder of `root`, read by a client of our own."""

    @property
    def credentials(self) -> list[str]:
        """What no message may show."""
        secret = [value for key, value in self.options.items() if value != self.wrong[key] and "PATH" not in key]
        return [WRONG.rstrip("="), "PRIVATE KEY", "sig=", *secret]


def storage_secret(name: str, options: Options, scope: str) -> str:
    (prefix,) = {key.partition("_")[0] for key in options}
    keys = {key.removeprefix(f"{prefix}_"): value for key, value in options.items()}
    return create_secret(name, {"TYPE": "adls" if prefix == "AZURE" else prefix.lower(), **keys, "SCOPE": scope})


@contextmanager
def minio(scheme: str, _: Path) -> Iterator[Store]:
    s3 = S3.of("S3")
    prefix = "OSS" if scheme == "oss" else "S3"
    options = {f"{prefix}_ENDPOINT": s3.endpoint, f"{prefix}_ACCESS_KEY": s3.key, f"{prefix}_SECRET_KEY": s3.secret}

    def files(folder: str) -> dict[str, bytes]:
        return {file: s3.read(file) for file in s3.files(folder)}

    yield Store(f"{scheme}://lake", options, options | {f"{prefix}_SECRET_KEY": WRONG}, files)


@contextmanager
def azure(root: str, login: str, _: Path) -> Iterator[Store]:
    azurite = Azurite.ready()
    place = {"AZURE_ENDPOINT": azurite.endpoint, "AZURE_ACCOUNT": azurite.account}
    stranger = Azurite(azurite.endpoint, azurite.account, WRONG)
    right, wrong = (
        {"AZURE_ACCESS_KEY": holder.key} if login == "key" else {"AZURE_SAS_TOKEN": holder.sas()}
        for holder in (azurite, stranger)
    )
    yield Store(root.format(account=azurite.account), place | right, place | wrong, azurite.files)


@contextmanager
def gcs(folder: Path) -> Iterator[Store]:
    with FakeGcs() as fake:
        right, wrong = (
            {"GCS_ENDPOINT": fake.url, "GCS_SERVICE_ACCOUNT_PATH": fake.service_account(folder / name, admitted)}
            for name, admitted in [("account.json", True), ("stranger.json", False)]
        )

        def files(folder: str) -> dict[str, bytes]:
            return {name: data for name, data in fake.objects.items() if name.startswith(f"{folder}/")}

        yield Store("gs://lake", right, wrong, files)


@contextmanager
def hdfs(_: Path) -> Iterator[Store]:
    """It takes no credentials, and the only other client here is Trino."""
    yield Store(setting("HDFS"), {}, {}, files=None)


GUARDED: dict[str, Callable[[Path], AbstractContextManager[Store]]] = {
    "s3": partial(minio, "s3"),
    "s3a": partial(minio, "s3a"),
    "oss": partial(minio, "oss"),
    "abfss-key": partial(azure, "abfss://lake@{account}.dfs.core.windows.net", "key"),
    "abfs-sas": partial(azure, "abfs://lake@{account}.dfs.core.windows.net", "sas"),
    "wasbs-sas": partial(azure, "wasbs://lake@{account}.blob.core.windows.net", "sas"),
    "az-key": partial(azure, "az://lake", "key"),
    "gs": gcs,
}
STORES = GUARDED | {"hdfs": hdfs}
