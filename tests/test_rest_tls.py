"""Private certificate authorities and client certificates."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.certificates import Authority
from tests.support.fake_rest import FakeRest
from tests.support.fake_services import FakePolaris
from tests.support.lake import ids, write
from tests.support.lakemoor import Lakemoor
from tests.support.s3_proxy import S3Proxy
from tests.support.testbed import S3, unique

SELECT = "SELECT id FROM fake.s.t"
LOGIN = "CREATE SECRET login (TYPE oauth2, CLIENT_ID 'app', CLIENT_SECRET 'client-secret')"


@pytest.fixture
def authority(tmp_path: Path) -> Authority:
    return Authority(tmp_path)


@pytest.fixture
def fake(tmp_path: Path, authority: Authority) -> Iterator[FakeRest]:
    with FakeRest(tmp_path, **S3.of("S3").pyiceberg) as server:
        server.use_tls(authority.server())
        write(server.catalog, "s.t", ids([7]))
        yield server


def trusting(authority: Authority) -> str:
    return f"CA_CERT '{authority.certificate}'"


def presenting(certificate: Path, key: Path) -> str:
    return f"CLIENT_CERT '{certificate}', CLIENT_KEY '{key}'"


def test_a_private_authority_serves_the_catalog_and_its_tokens(
    lakemoor: Lakemoor, fake: FakeRest, authority: Authority
) -> None:
    assert lakemoor.column(LOGIN, fake.attach("SECRET login", trusting(authority)), SELECT) == [7]


def test_a_bundle_of_authorities(lakemoor: Lakemoor, fake: FakeRest, authority: Authority, tmp_path: Path) -> None:
    bundle = tmp_path / "bundle.pem"
    bundle.write_text(Authority(tmp_path).certificate.read_text() + authority.certificate.read_text())
    lakemoor.configure(f'[catalogs.fake]\ntype = "iceberg_rest"\nuri = "{fake.url}"\nca-cert = "{bundle}"')
    assert lakemoor.column(SELECT) == [7]


@pytest.mark.parametrize("fault", ["no-authority", "another-authority", "another-address", "expired"])
def test_a_certificate_that_does_not_hold_is_refused(
    lakemoor: Lakemoor, fake: FakeRest, authority: Authority, tmp_path: Path, fault: str
) -> None:
    fake.use_tls(
        authority.server("127.0.0.2" if fault == "another-address" else "127.0.0.1", -(fault == "expired") or 1)
    )
    options = {"no-authority": [], "another-authority": [trusting(Authority(tmp_path))]}
    outcome = lakemoor.run(fake.attach(*options.get(fault, [trusting(authority)])))
    outcome.failed('step "reach" failed', "certificate", *["CA_CERT"] * (fault in options))
    assert fake.requests == []


def test_one_catalogs_authority_is_not_anothers(lakemoor: Lakemoor, fake: FakeRest, authority: Authority) -> None:
    second = f"ATTACH '{fake.url}' AS second (TYPE iceberg_rest)"
    lakemoor.run(fake.attach(trusting(authority)), second).failed("second", "certificate")


def test_a_client_certificate(lakemoor: Lakemoor, authority: Authority, tmp_path: Path) -> None:
    clients = Authority(tmp_path)
    with FakePolaris(tmp_path) as polaris:
        polaris.use_tls(authority.server(clients=clients))
        polaris.location = polaris.url
        statements = polaris.statements(trusting(authority), presenting(*clients.issue()))
        assert lakemoor.column(*statements, "SHOW SCHEMAS FROM fake") == ["s"]


@pytest.mark.parametrize("foreign", [False, True], ids=["missing", "foreign"])
def test_a_client_that_the_server_refuses(
    lakemoor: Lakemoor, fake: FakeRest, authority: Authority, tmp_path: Path, foreign: bool
) -> None:
    fake.use_tls(authority.server(clients=Authority(tmp_path)))
    options = [trusting(authority), *[presenting(*authority.issue())] * foreign]
    lakemoor.run(fake.attach(*options)).failed("Failed to list namespaces", fake.url)
    assert fake.requests == []


def test_a_client_certificate_needs_its_own_key(lakemoor: Lakemoor, fake: FakeRest, authority: Authority) -> None:
    (certificate, _), (_, key) = authority.issue(), authority.issue()
    alone = lakemoor.run(fake.attach(trusting(authority), f"CLIENT_CERT '{certificate}'")).failed()
    assert "client_key" in alone.stderr.lower()
    mismatched = lakemoor.run(fake.attach(trusting(authority), presenting(certificate, key))).failed("TLS")
    mismatched.hides(key.read_text().splitlines()[1])


@pytest.mark.parametrize("content", [None, "not a certificate"], ids=["missing", "not-pem"])
def test_a_file_without_an_authority_is_named(
    lakemoor: Lakemoor, fake: FakeRest, tmp_path: Path, content: str | None
) -> None:
    file = tmp_path / "authority.pem"
    if content:
        file.write_text(content)
    lakemoor.run(fake.attach(f"CA_CERT '{file}'")).failed(str(file))


def test_the_authority_serves_storage_too(
    lakemoor: Lakemoor, fake: FakeRest, authority: Authority, tmp_path: Path
) -> None:
    s3 = S3.of("S3")
    write(fake.catalog, "s.remote", ids([8]), location=f"s3://lake/{unique('t')}")
    with S3Proxy(s3.endpoint) as proxy:
        proxy.use_tls(authority.server())
        attach = fake.attach(trusting(authority), replace(s3, endpoint=proxy.url).attach_options)
        assert lakemoor.column(attach, "SELECT id FROM fake.s.remote") == [8]
        proxy.use_tls(Authority(tmp_path).server())
        lakemoor.run(attach, "SELECT id FROM fake.s.remote").failed("s3://lake/", "certificate")


def test_an_override_cannot_lead_out_of_tls(
    lakemoor: Lakemoor, fake: FakeRest, authority: Authority, dead_url: str
) -> None:
    fake.config["overrides"] = {"uri": dead_url}
    lakemoor.run(fake.attach(trusting(authority))).failed(dead_url, "TLS")
