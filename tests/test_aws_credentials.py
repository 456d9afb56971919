"""Where the AWS keys for a catalog and for its storage come from, and how they are renewed."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from tests.support.fake_aws_identity import PROOF, FakeAwsIdentity
from tests.support.fake_glue import ACCOUNT, REGION, USER, Call, FakeGlue, Keys, Proceed, error, refuse
from tests.support.lake import ids, write
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.s3_proxy import S3Proxy, refusal
from tests.support.server import Reply
from tests.support.testbed import S3, unique

SUM = "SELECT sum(id) FROM glue.s.orders"
CATALOG_ROLE = "arn:aws:iam::222222222222:role/catalog"
STORAGE_ROLE = "arn:aws:iam::333333333333:role/storage"
OUR_CATALOG = f"arn:aws:glue:{REGION}:{ACCOUNT}:catalog"
OUT_OF_SCOPE = "outside the scope of secret"


@pytest.fixture
def s3() -> S3:
    return S3.of("S3")


@pytest.fixture
def keys(s3: S3) -> Keys:
    """Lasting keys that both Glue and storage accept."""
    return Keys(s3.key, s3.secret)


@pytest.fixture
def glue(tmp_path: Path, s3: S3, keys: Keys) -> Iterator[FakeGlue]:
    with FakeGlue(tmp_path, **s3.pyiceberg) as server:
        server.accepted.append(keys)
        write(server.catalog, "s.orders", ids([1, 2]), location=f"s3://lake/{unique('orders')}")
        yield server


@pytest.fixture
def storage(s3: S3) -> Iterator[S3Proxy]:
    with S3Proxy(s3.endpoint) as server:
        yield server


@pytest.fixture
def identity(s3: S3, glue: FakeGlue) -> Iterator[FakeAwsIdentity]:
    with FakeAwsIdentity(s3, glue.accepted) as server:
        server.roles = {CATALOG_ROLE: "catalog-handshake", STORAGE_ROLE: "storage-handshake"}
        yield server


@pytest.fixture
def lakemoor(lakemoor: Lakemoor, identity: FakeAwsIdentity, storage: S3Proxy, dead_url: str) -> Lakemoor:
    lakemoor.environment |= {
        "AWS_ENDPOINT_URL_S3": storage.url,
        "AWS_ENDPOINT_URL_STS": identity.url,
        "AWS_ENDPOINT_URL_SSO": identity.url,
        "AWS_ENDPOINT_URL_SSO_OIDC": dead_url,
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": identity.url,
        "HTTPS_PROXY": dead_url,  # A client that ignored the lines above would still stay on loopback.
    }
    return lakemoor


def aws_file(lakemoor: Lakemoor, name: str, text: str) -> str:
    file = Path(lakemoor.environment["HOME"], ".aws", name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return str(file)


def profile(name: str, keys: Keys) -> str:
    return f"[{name}]\naws_access_key_id = {keys.id}\naws_secret_access_key = {keys.secret}\n"


def with_secret(glue: FakeGlue, secret: str, *options: str, region: str | None = REGION) -> str:
    attach = glue.attach("SECRET login", *options, keys=None, region=region)
    return f"CREATE SECRET login (TYPE aws, {secret}); {attach}"


def test_a_secret_serves_the_catalog_and_its_storage_before_the_environment(
    lakemoor: Lakemoor, glue: FakeGlue, storage: S3Proxy, keys: Keys
) -> None:
    lakemoor.environment |= Keys("ASIAOTHER", "other-secret", "other-token").environment | {"AWS_REGION": "us-west-2"}
    assert lakemoor.column(with_secret(glue, f"{keys.options}, REGION '{REGION}'", region=None), SUM) == [3]
    assert glue.signing_keys() == storage.keys_for("/") == {keys.id}


def test_a_session_token_goes_with_its_keys(lakemoor: Lakemoor, glue: FakeGlue, storage: S3Proxy, s3: S3) -> None:
    session = Keys(*s3.temporary_keys().values())
    glue.accepted.append(session)
    for attach in (glue.attach(keys=session), with_secret(glue, session.options)):
        assert lakemoor.column(attach, SUM) == [3]
    assert glue.signing_keys() == storage.keys_for("/") == {session.id}


def test_storage_keys_come_before_the_catalogs(
    lakemoor: Lakemoor, glue: FakeGlue, storage: S3Proxy, keys: Keys
) -> None:
    assert lakemoor.column(glue.attach(f"S3_ACCESS_KEY '{keys.id}', S3_SECRET_KEY '{keys.secret}'"), SUM) == [3]
    assert (glue.signing_keys(), storage.keys_for("/")) == ({USER.id}, {keys.id})


@pytest.mark.parametrize("half", ["AWS_GLUE_ACCESS_KEY", "AWS_GLUE_SECRET_KEY", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY"])
def test_half_a_key_pair_gives_way_to_the_default_chain(
    lakemoor: Lakemoor, glue: FakeGlue, keys: Keys, half: str
) -> None:
    lakemoor.environment |= keys.environment
    option = f"{half} 'half-a-pair'"
    attach = glue.attach(option, keys=None) if half.startswith("AWS_GLUE") else with_secret(glue, option)
    outcome = lakemoor.run(attach, SUM).succeeded().hides("half-a-pair")
    assert (first_column(outcome.results[-1]), glue.signing_keys()) == ([3], {keys.id})
    assert "default chain" in outcome.stderr


def test_the_environment_comes_before_the_default_profile(
    lakemoor: Lakemoor, glue: FakeGlue, storage: S3Proxy, keys: Keys
) -> None:
    aws_file(lakemoor, "credentials", profile("default", USER))
    lakemoor.environment |= keys.environment
    assert lakemoor.column(glue.attach(keys=None), SUM) == [3]
    assert glue.signing_keys() == storage.keys_for("/") == {keys.id}


@pytest.mark.parametrize("named_in", ["secret", "option", "environment"])
def test_a_profile_gives_its_keys_and_its_region(
    lakemoor: Lakemoor, glue: FakeGlue, storage: S3Proxy, keys: Keys, named_in: str
) -> None:
    aws_file(lakemoor, "credentials", profile("default", USER) + profile("work", keys))
    aws_file(lakemoor, "config", f"[default]\nregion = us-west-2\n[profile work]\nregion = {REGION}\n")
    if named_in == "environment":
        lakemoor.environment["AWS_PROFILE"] = "work"
    attach = {
        "secret": with_secret(glue, "PROFILE 'work'", region=None),
        "option": glue.attach("AWS_GLUE_PROFILE 'work'", keys=None, region=None),
        "environment": glue.attach(keys=None, region=None),
    }
    assert lakemoor.column(attach[named_in], SUM) == [3]
    assert glue.signing_keys() == storage.keys_for("/") == {keys.id}


def test_storage_is_in_the_profiles_region(lakemoor: Lakemoor, glue: FakeGlue, storage: S3Proxy, keys: Keys) -> None:
    aws_file(lakemoor, "credentials", profile("default", keys))
    aws_file(lakemoor, "config", f"[default]\nregion = {REGION}\n")
    storage.gate = lambda _: refusal(403, "AccessDenied")
    lakemoor.run(glue.attach(keys=None, region=None), SUM).failed("AccessDenied", REGION)


def test_a_named_profile_comes_before_keys_in_the_environment(lakemoor: Lakemoor, glue: FakeGlue, keys: Keys) -> None:
    aws_file(lakemoor, "credentials", profile("work", keys))
    lakemoor.environment |= USER.environment
    lakemoor.run(with_secret(glue, "PROFILE 'work'")).succeeded()
    assert glue.signing_keys() == {keys.id}


def test_a_missing_profile_is_an_error_and_no_other_identity_is_tried(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    aws_file(lakemoor, "credentials", profile("default", USER))
    lakemoor.environment |= USER.environment
    lakemoor.run(with_secret(glue, "PROFILE 'misspelt'")).failed("misspelt")
    assert glue.calls == []


def test_a_credential_process_gives_keys(lakemoor: Lakemoor, glue: FakeGlue, storage: S3Proxy, keys: Keys) -> None:
    output = json.dumps({"Version": 1, "AccessKeyId": keys.id, "SecretAccessKey": keys.secret})
    aws_file(lakemoor, "config", f"[default]\ncredential_process = /bin/cat {aws_file(lakemoor, 'out.json', output)}\n")
    assert lakemoor.column(glue.attach(keys=None), SUM) == [3]
    assert glue.signing_keys() == storage.keys_for("/") == {keys.id}


def sign_on(lakemoor: Lakemoor, _: FakeAwsIdentity, expires_at: str = "2999-01-01T00:00:00Z") -> str:
    account = f"sso_session = company\nsso_account_id = {ACCOUNT}\nsso_role_name = analyst"
    portal = f"sso_region = {REGION}\nsso_start_url = https://company.example/start"
    aws_file(lakemoor, "config", f"[default]\n{account}\n[sso-session company]\n{portal}\n")
    token = json.dumps({"accessToken": PROOF, "expiresAt": expires_at})
    aws_file(lakemoor, f"sso/cache/{hashlib.sha1(b'company').hexdigest()}.json", token)
    return "sso"


def web_identity(lakemoor: Lakemoor, _: FakeAwsIdentity) -> str:
    token_file = aws_file(lakemoor, "token", PROOF)
    lakemoor.environment |= {"AWS_WEB_IDENTITY_TOKEN_FILE": token_file, "AWS_ROLE_ARN": CATALOG_ROLE}
    return CATALOG_ROLE


def container(lakemoor: Lakemoor, identity: FakeAwsIdentity) -> str:
    lakemoor.environment["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{identity.url}/container"
    lakemoor.environment["AWS_CONTAINER_AUTHORIZATION_TOKEN"] = PROOF
    return "container"


def instance(lakemoor: Lakemoor, identity: FakeAwsIdentity) -> str:
    lakemoor.environment |= {"AWS_EC2_METADATA_DISABLED": "false", "AWS_EC2_METADATA_SERVICE_ENDPOINT": identity.url}
    return "instance"


def role_in_profile(lakemoor: Lakemoor, identity: FakeAwsIdentity) -> str:
    aws_file(lakemoor, "credentials", profile("base", USER))
    role = f"role_arn = {CATALOG_ROLE}\nexternal_id = {identity.roles[CATALOG_ROLE]}\nsource_profile = base"
    aws_file(lakemoor, "config", f"[default]\n{role}\n")
    return CATALOG_ROLE


Source = Callable[[Lakemoor, FakeAwsIdentity], str]
"""Sets up one link of the default chain, and says to whom the keys will be granted."""

each_source = pytest.mark.parametrize("source", [sign_on, web_identity, container, instance, role_in_profile])


@each_source
def test_the_default_chain_gives_keys_and_renews_them_when_they_expire(
    lakemoor: Lakemoor, glue: FakeGlue, storage: S3Proxy, identity: FakeAwsIdentity, source: Source
) -> None:
    grantee = source(lakemoor, identity)
    identity.first_lease_seconds = 2
    with lakemoor.session(glue.attach(keys=None)) as session:
        first = identity.grants[0]
        assert glue.calls[0].signer.key == first.keys.id
        time.sleep(max(0, first.expiry - time.time()))
        glue.calls.clear()
        for _ in range(3):
            assert first_column(session.rows(SUM)) == [3]
    assert glue.signing_keys() | storage.keys_for("/") <= identity.keys_of(grantee) - {first.keys.id}
    assert len(identity.grants) <= 3, "one renewal, and at most one more set of keys for storage"


@each_source
def test_keys_that_glue_calls_expired_are_renewed(
    lakemoor: Lakemoor, glue: FakeGlue, identity: FakeAwsIdentity, source: Source
) -> None:
    def expire_first(call: Call, proceed: Proceed) -> Reply:
        expired = call.signer.key == identity.grants[0].keys.id
        return error("ExpiredTokenException", "The security token is expired") if expired else proceed()

    source(lakemoor, identity)
    glue.intercept("GetTable", expire_first)
    assert lakemoor.column(glue.attach(keys=None), SUM) == [3]
    assert len(glue.received("GetTable")) == 2


def test_a_commit_whose_keys_expired_is_sent_again(
    lakemoor: Lakemoor, glue: FakeGlue, identity: FakeAwsIdentity
) -> None:
    container(lakemoor, identity)
    glue.intercept("UpdateTable", refuse("ExpiredTokenException", "The security token is expired"), times=1)
    assert lakemoor.column(glue.attach(keys=None), "INSERT INTO glue.s.orders VALUES (4)", SUM) == [7]
    assert len({call.signer.key for call in glue.received("UpdateTable")}) == 2


def test_keys_that_storage_calls_expired_are_renewed(
    lakemoor: Lakemoor, glue: FakeGlue, storage: S3Proxy, identity: FakeAwsIdentity
) -> None:
    container(lakemoor, identity)
    expired = refusal(400, "ExpiredToken")
    storage.gate = lambda access: expired if "/data/" in access.path and access.key == storage.accesses[0].key else None
    assert lakemoor.column(glue.attach(keys=None), SUM) == [3]
    assert len(storage.keys_for("/data/")) == 2


def test_keys_that_stay_expired_are_explained_and_not_shown(
    lakemoor: Lakemoor, glue: FakeGlue, identity: FakeAwsIdentity
) -> None:
    container(lakemoor, identity)
    glue.intercept("GetDatabases", refuse("ExpiredTokenException", "The security token is expired"))
    outcome = lakemoor.run(glue.attach(keys=None)).failed('step "authenticate" failed', "is expired", "default chain")
    outcome.hides(PROOF, *(text for grant in identity.grants for text in (grant.keys.secret, grant.keys.token)))
    assert len(glue.calls) == 2


def test_no_keys_anywhere_is_explained(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    lakemoor.run(glue.attach(keys=None)).failed('step "authenticate" failed', "default chain", "Hint:")


def test_a_lapsed_sign_on_is_explained(lakemoor: Lakemoor, glue: FakeGlue, identity: FakeAwsIdentity) -> None:
    sign_on(lakemoor, identity, expires_at="2020-01-01T00:00:00Z")
    lakemoor.run(glue.attach(keys=None)).failed('step "authenticate" failed', "SSO", "expired").hides(PROOF)


def test_an_error_names_the_secret_that_gave_the_keys(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    wrong = Keys(USER.id, "not-the-secret-key")
    lakemoor.run(with_secret(glue, wrong.options)).failed("credentials:", "login", REGION).hides(wrong.secret)


CATALOG_ROLE_OPTIONS = f"AWS_GLUE_ROLE_ARN '{CATALOG_ROLE}', AWS_GLUE_EXTERNAL_ID 'catalog-handshake'"
STORAGE_ROLE_OPTIONS = f"S3_ROLE_ARN '{STORAGE_ROLE}', S3_EXTERNAL_ID 'storage-handshake'"


@pytest.mark.parametrize("given_in", ["secret", "options"])
def test_the_catalogs_role_also_serves_storage(
    lakemoor: Lakemoor, glue: FakeGlue, storage: S3Proxy, identity: FakeAwsIdentity, given_in: str
) -> None:
    secret = f"{USER.options}, ROLE_ARN '{CATALOG_ROLE}', EXTERNAL_ID 'catalog-handshake'"
    attach = with_secret(glue, secret) if given_in == "secret" else glue.attach(CATALOG_ROLE_OPTIONS)
    assert lakemoor.column(attach, SUM) == [3]
    assert glue.signing_keys() | storage.keys_for("/") <= identity.keys_of(CATALOG_ROLE)


@pytest.mark.parametrize("base", ["given", "default-chain"])
def test_the_catalog_and_storage_each_assume_their_own_role(
    lakemoor: Lakemoor, glue: FakeGlue, storage: S3Proxy, identity: FakeAwsIdentity, base: str
) -> None:
    lakemoor.environment |= {} if base == "given" else USER.environment
    attach = glue.attach(CATALOG_ROLE_OPTIONS, STORAGE_ROLE_OPTIONS, keys=USER if base == "given" else None)
    assert lakemoor.column(attach, SUM, SUM) == [3]
    assert [(grant.to, grant.asked_by) for grant in identity.grants] == [
        (CATALOG_ROLE, USER.id),
        (STORAGE_ROLE, USER.id),
    ]
    assert glue.signing_keys() == identity.keys_of(CATALOG_ROLE)
    assert storage.keys_for("/") == identity.keys_of(STORAGE_ROLE)


def test_storage_alone_may_have_a_role(
    lakemoor: Lakemoor, glue: FakeGlue, storage: S3Proxy, identity: FakeAwsIdentity
) -> None:
    assert lakemoor.column(glue.attach(STORAGE_ROLE_OPTIONS), SUM) == [3]
    assert (glue.signing_keys(), storage.keys_for("/")) == ({USER.id}, identity.keys_of(STORAGE_ROLE))


def test_the_catalogs_external_id_is_not_sent_for_storages_role(
    lakemoor: Lakemoor, glue: FakeGlue, identity: FakeAwsIdentity
) -> None:
    identity.roles[STORAGE_ROLE] = None
    assert lakemoor.column(glue.attach(CATALOG_ROLE_OPTIONS, f"S3_ROLE_ARN '{STORAGE_ROLE}'"), SUM) == [3]


def test_a_role_is_assumed_again_when_its_keys_expire(
    lakemoor: Lakemoor, glue: FakeGlue, identity: FakeAwsIdentity
) -> None:
    identity.first_lease_seconds = 2
    with lakemoor.session(glue.attach(CATALOG_ROLE_OPTIONS)) as session:
        time.sleep(max(0, identity.grants[0].expiry - time.time()))
        session.rows("SHOW TABLES FROM glue.s")
    _, second = identity.grants
    assert glue.calls[-1].signer.key == second.keys.id


def test_a_wrong_external_id_fails_and_the_base_keys_are_not_used_instead(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    outcome = lakemoor.run(glue.attach(f"AWS_GLUE_ROLE_ARN '{CATALOG_ROLE}', AWS_GLUE_EXTERNAL_ID 'wrong-handshake'"))
    outcome.failed('step "authenticate" failed', CATALOG_ROLE, "sts:AssumeRole").hides(USER.secret, "wrong-handshake")
    assert glue.calls == []


def test_a_refused_storage_role_is_named(lakemoor: Lakemoor, glue: FakeGlue, storage: S3Proxy) -> None:
    lakemoor.run(glue.attach(f"S3_ROLE_ARN '{STORAGE_ROLE}'"), SUM).failed(STORAGE_ROLE, "sts:AssumeRole")
    assert storage.accesses == []


def share(lakemoor: Lakemoor, keys: Keys, *scope: str, catalog_at: str | None = None) -> None:
    secret = f"""
        [secrets.shared]
        type = "aws"
        access_key_id = "{keys.id}"
        secret_access_key = "{keys.secret}"
        scope = {json.dumps(scope)}
    """
    catalog = f"""
        [[catalog.glue]]
        name = "glue"
        secret = "shared"
        region = "{REGION}"
        catalog_id = "{ACCOUNT}"
        endpoint_url = "{catalog_at}"
    """
    lakemoor.configure(secret + catalog if catalog_at else secret)


def attach_shared(glue: FakeGlue, *options: str, account: str = ACCOUNT, region: str = REGION) -> str:
    return glue.attach("SECRET shared", f"CATALOG_ID '{account}'", *options, keys=None, region=region)


def test_a_shared_secret_serves_its_catalog_and_its_bucket(lakemoor: Lakemoor, glue: FakeGlue, keys: Keys) -> None:
    share(lakemoor, keys, OUR_CATALOG, "s3://lake/", catalog_at=glue.url)
    assert lakemoor.column(SUM) == [3]
    share(lakemoor, keys, OUR_CATALOG, "s3://lake/", glue.url)
    assert lakemoor.column(attach_shared(glue), SUM) == [3]


@pytest.mark.parametrize("prefix", ["s3://lake/elsewhere/", "s3://lak", "s3://lake/orders"])
def test_a_shared_secret_reads_no_file_outside_its_scope(
    lakemoor: Lakemoor, glue: FakeGlue, storage: S3Proxy, keys: Keys, prefix: str
) -> None:
    share(lakemoor, keys, OUR_CATALOG, prefix, catalog_at=glue.url)
    lakemoor.run(SUM).failed(OUT_OF_SCOPE, "shared").hides(keys.secret)
    assert storage.accesses == []


@pytest.mark.parametrize(("account", "region"), [("222222222222", REGION), (ACCOUNT, "us-west-2")])
def test_a_shared_secret_is_not_used_for_another_catalog(
    lakemoor: Lakemoor, glue: FakeGlue, keys: Keys, account: str, region: str
) -> None:
    share(lakemoor, keys, OUR_CATALOG, glue.url)
    lakemoor.run(attach_shared(glue, account=account, region=region)).failed(OUT_OF_SCOPE, "shared")
    assert glue.calls == []


def test_a_shared_secret_does_not_follow_a_link_out_of_its_scope(
    lakemoor: Lakemoor, glue: FakeGlue, keys: Keys
) -> None:
    target = {"CatalogId": "222222222222", "DatabaseName": "sales", "Name": "orders"}
    glue.put_table("s", {"Name": "link", "TargetTable": target})
    share(lakemoor, keys, OUR_CATALOG, "s3://lake/", catalog_at=glue.url)
    lakemoor.run("SELECT * FROM glue.s.link").failed(OUT_OF_SCOPE)
    assert {call.catalog for call in glue.calls} == {(ACCOUNT, REGION)}


def test_attach_sends_a_shared_secret_to_no_endpoint_outside_its_scope(
    lakemoor: Lakemoor, glue: FakeGlue, storage: S3Proxy, keys: Keys
) -> None:
    share(lakemoor, keys, OUR_CATALOG, "s3://lake/")
    lakemoor.run(attach_shared(glue)).failed(OUT_OF_SCOPE)
    assert glue.calls == []

    share(lakemoor, keys, OUR_CATALOG, "s3://lake/", glue.url)
    lakemoor.run(attach_shared(glue, f"S3_ENDPOINT '{storage.url}'"), SUM).failed(OUT_OF_SCOPE)
    assert storage.accesses == []


@pytest.mark.parametrize(
    ("role", "options"),
    [(CATALOG_ROLE, CATALOG_ROLE_OPTIONS), (STORAGE_ROLE, STORAGE_ROLE_OPTIONS)],
    ids=["catalog", "storage"],
)
def test_attach_assumes_a_role_with_a_shared_secret_only_if_it_is_in_the_scope(
    lakemoor: Lakemoor, glue: FakeGlue, identity: FakeAwsIdentity, keys: Keys, role: str, options: str
) -> None:
    share(lakemoor, keys, OUR_CATALOG, "s3://lake/", glue.url)
    lakemoor.run(attach_shared(glue, options), SUM).failed(OUT_OF_SCOPE, role)
    assert identity.grants == []

    share(lakemoor, keys, OUR_CATALOG, "s3://lake/", glue.url, role)
    assert lakemoor.column(attach_shared(glue, options), SUM) == [3]
    assert {grant.to for grant in identity.grants} == {role}
