"""What a REST catalog hands out for Azure, against Azurite, and for Google Cloud Storage, against a fake."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import parse_qs

import pytest

from tests.support.azurite import Azurite
from tests.support.fake_gcs import FakeGcs
from tests.support.fake_rest import FakeRest
from tests.support.lakemoor import Lakemoor
from tests.support.remote_table import put_blob, write_remote
from tests.support.s3_proxy import S3Proxy, refusal
from tests.support.testbed import unique

SUM = "SELECT sum(id) FROM fake.s.t"
INSERT = "INSERT INTO fake.s.t VALUES (4)"
HOST = "testbed.dfs.core.windows.net"


def signature(sas: str) -> str:
    return parse_qs(sas)["sig"][0]


def vend(fake: FakeRest, prefix: str, *configs: dict[str, str]) -> None:
    """One of `configs` for each request, and the last for all that follow."""
    waiting = list(configs)

    def access(_: object) -> dict[str, Any]:
        config = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        return {"storage-credentials": [{"prefix": prefix, "config": config}]}

    fake.access = access


def in_milliseconds(seconds: float) -> str:
    return str(int((time.time() + seconds) * 1000))


class TestAzure:
    @pytest.fixture(autouse=True)
    def _table(self, fake: FakeRest) -> Iterator[None]:
        self.azurite, self.name = Azurite.ready(), unique("t")
        self.folder = f"abfss://lake@{HOST}/{self.name}"
        write_remote(fake.catalog, "s.t", self.folder, partial(put_blob, self.azurite))
        with S3Proxy(self.azurite.endpoint) as self.proxy:
            self.endpoint = f"AZURE_ENDPOINT '{self.proxy.url}/{self.azurite.account}'"
            yield

    @pytest.mark.parametrize("suffix", [HOST, "testbed"])
    def test_a_sas_reads_and_writes(self, lakemoor: Lakemoor, fake: FakeRest, suffix: str) -> None:
        vend(fake, self.folder, {"adls.sas-token.other": "sig=wrong", f"adls.sas-token.{suffix}": self.azurite.sas()})
        assert lakemoor.column(fake.attach(self.endpoint), INSERT, SUM) == [10]
        assert len(self.azurite.files(self.name)) == 4

    def test_a_sas_in_the_tables_config_comes_before_the_key(self, lakemoor: Lakemoor, fake: FakeRest) -> None:
        sas = self.azurite.sas("r")
        fake.access = lambda _: {"config": {f"adls.sas-token.{HOST}": sas}}
        assert lakemoor.column(fake.attach(self.endpoint, f"AZURE_ACCESS_KEY '{self.azurite.key}'"), SUM) == [6]
        assert self.proxy.keys_for("/") == {signature(sas)}

    def test_a_sas_for_another_account_is_not_sent(self, lakemoor: Lakemoor, fake: FakeRest) -> None:
        fake.access = lambda _: {"config": {"adls.sas-token.other.dfs.core.windows.net": "sv=1&sig=theirs"}}
        assert lakemoor.column(fake.attach(self.endpoint, f"AZURE_ACCESS_KEY '{self.azurite.key}'"), SUM) == [6]
        assert "theirs" not in self.proxy.keys_for("/")

    def test_a_refusal_names_the_source_and_hides_the_sas(self, lakemoor: Lakemoor, fake: FakeRest) -> None:
        sas = self.azurite.sas("r")
        vend(fake, self.folder, {f"adls.sas-token.{HOST}": sas})
        outcome = lakemoor.run(fake.attach(self.endpoint), INSERT).failed(self.folder, "vended")
        outcome.hides(signature(sas), sas.rpartition("sig=")[2])

    def test_a_sas_that_has_expired_is_renewed_unasked(self, lakemoor: Lakemoor, fake: FakeRest) -> None:
        old, new = self.azurite.sas("r"), self.azurite.sas("rl")
        expired = {f"adls.sas-token.{HOST}": old, f"adls.sas-token-expires-at-ms.{HOST}": in_milliseconds(-1)}
        vend(fake, self.folder, expired, {f"adls.sas-token.{HOST}": new})
        assert lakemoor.column(fake.attach(self.endpoint), SUM) == [6]
        assert self.proxy.keys_for("/") == {signature(new)}

    def test_a_refused_sas_is_renewed_once_at_the_named_endpoint(self, lakemoor: Lakemoor, fake: FakeRest) -> None:
        old, new = self.azurite.sas("r"), self.azurite.sas("rl")
        endpoint = {"adls.refresh-credentials-endpoint": "v1/namespaces/s/tables/t/credentials"}
        vend(fake, self.folder, {f"adls.sas-token.{HOST}": old} | endpoint, {f"adls.sas-token.{HOST}": new})
        self.proxy.gate = lambda access: refusal(403, "AuthenticationFailed") if access.key == signature(old) else None
        assert lakemoor.column(fake.attach(self.endpoint), SUM) == [6]
        assert (fake.counts()["load_table"], fake.counts()["load_credentials"]) == (1, 1)


class TestGcs:
    FOLDER = "gs://lake/t"

    @pytest.fixture(autouse=True)
    def _table(self, fake: FakeRest) -> Iterator[None]:
        with FakeGcs() as self.gcs:
            self.gcs.tokens = {"vended-token"}
            self.attach = fake.attach(f"GCS_ENDPOINT '{self.gcs.url}'")
            write_remote(fake.catalog, "s.t", self.FOLDER, self.gcs.objects.__setitem__)
            yield

    def test_a_token_reads_and_writes(self, lakemoor: Lakemoor, fake: FakeRest) -> None:
        vend(fake, self.FOLDER, {"gcs.oauth2.token": "vended-token"})
        assert lakemoor.column(self.attach, INSERT, SUM) == [10]
        assert len(self.gcs.objects) == 4

    @pytest.mark.parametrize("seconds", [-1, 3600], ids=["expired", "refused"])
    def test_a_token_is_renewed_once(self, lakemoor: Lakemoor, fake: FakeRest, seconds: int) -> None:
        old = {"gcs.oauth2.token": "old-token", "gcs.oauth2.token-expires-at": in_milliseconds(seconds)}
        vend(fake, self.FOLDER, old, {"gcs.oauth2.token": "vended-token"})
        assert lakemoor.column(self.attach, SUM) == [6]
        assert fake.counts()["load_table"] == 2

    def test_a_refusal_names_the_source_and_hides_the_token(self, lakemoor: Lakemoor, fake: FakeRest) -> None:
        vend(fake, self.FOLDER, {"gcs.oauth2.token": "old-token"})
        lakemoor.run(self.attach, SUM).failed(self.FOLDER, "vended").hides("old-token")
