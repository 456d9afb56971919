"""Who may log in: tokens, passwords and OpenID providers."""

import json
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
import requests
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.server.callers import Caller, FlightCalls, basic, holding, log_in, new_address, refusal
from tests.server.probes import metric
from tests.server.wire import PROTOCOLS
from tests.support.certificates import Authority
from tests.support.connection import toml_table
from tests.support.fake_issuer import (
    AUDIENCE,
    EllipticKey,
    FakeIssuer,
    RsaKey,
    SharedKey,
    claims_of,
    encode,
    real_provider,
    real_token,
)
from tests.support.lakemoor import Lakemoor
from tests.support.served import ADMIN, ANA, BOB, FREE_PORTS, USERS, Served, eventually, serve
from tests.support.testbed import setting, unique

PASSWORD = "correct: horse ü "
EVE = "eve-token-51c8f3a07d9e2b64"
NO_ADMIN = {"LAKEMOOR_ADMIN_TOKEN": None}
SCRATCH = "CREATE TEMP TABLE kept AS SELECT 7 AS n"


def hash_of(lakemoor: Lakemoor, line: str) -> str:
    return lakemoor.command("hash-password", stdin=line).succeeded().hides(line.strip()).stdout.removesuffix("\n")


def is_admin(server: Served, token: str) -> bool:
    reply = server.http(token).post(f"CREATE SCHEMA home.{unique('s')}")
    assert reply.status_code in (200, 403), reply.text
    return reply.ok


def status(server: Served, token: str) -> int:
    return log_in(server, f"Bearer {token}")[0]


def assert_refused_everywhere(server: Served, token: str) -> None:
    with ThreadPoolExecutor() as pool:
        texts = list(pool.map(lambda protocol: refusal(server, protocol, "anyone", token), PROTOCOLS))
    assert token not in f"{texts}{server.log()}"


def seconds_to_refuse(server: Served, authorization: str, source: str) -> float:
    start = time.monotonic()
    assert log_in(server, authorization, source)[0] == 401
    return time.monotonic() - start


@pytest.fixture(scope="module", autouse=True)
def early_token() -> str:
    """It grows old while the other tests run."""
    return real_token()


@pytest.fixture(scope="module")
def issuer() -> Iterator[FakeIssuer]:
    with FakeIssuer() as fake:
        yield fake


@pytest.fixture(scope="module")
def password_users(tmp_path_factory: pytest.TempPathFactory, dead_url: str) -> str:
    hashed = hash_of(Lakemoor(tmp_path_factory.mktemp("hash"), dead_url), f"{PASSWORD}\n")
    dan = toml_table("[auth.users]", {"name": "dan", "password_hash": hashed})
    return dan + toml_table("[auth.users]", {"name": "eve", "password_hash": hashed, "token": "${EVE_TOKEN}"})


@pytest.fixture(scope="module")
def server(
    tmp_path_factory: pytest.TempPathFactory, dead_url: str, issuer: FakeIssuer, password_users: str
) -> Iterator[Served]:
    lakemoor = Lakemoor(tmp_path_factory.mktemp("logins"), dead_url)
    with serve(lakemoor, USERS + password_users + issuer.toml(), environment={"EVE_TOKEN": EVE}) as served:
        yield served


WRONG = {
    "nothing": None,
    "empty-token": "Bearer ",
    "start-of-a-token": f"Bearer {ANA[:-1]}",
    "longer-token": f"Bearer {ANA}0",
    "other-case": f"Bearer {ANA.upper()}",
    "other-scheme": f"Digest {ANA}",
    "name-as-token": "Bearer dan",
    "another-users-token": basic("bob", ANA),
    "another-users-password": basic("ana", PASSWORD),
    "no-password": basic("ana", ""),
    "trimmed-password": basic("dan", PASSWORD.strip()),
    "not-base64": "Basic !",
}


class TestTokensAndPasswords:
    @pytest.mark.parametrize("protocol", PROTOCOLS)
    @pytest.mark.parametrize(("user", "token"), [("admin", ADMIN), ("ana", ANA), ("eve", EVE)])
    def test_a_token_logs_its_user_in(self, server: Served, protocol: str, user: str, token: str) -> None:
        mark = unique("mark")
        assert Caller(server, protocol, user, token).column(f"SELECT '{mark}'") == [mark]
        assert eventually(lambda: {each["user"] for each in server.log() if mark in each.get("sql", "")}) == {user}

    def test_a_password_logs_in_on_every_protocol(self, server: Served) -> None:
        assert log_in(server, basic("dan", PASSWORD))[0] == 200
        assert server.postgres("dan", PASSWORD).execute("SELECT 1").fetchall() == [(1,)]
        with server.flight(None, username="dan", password=PASSWORD).cursor() as cursor:
            cursor.execute("SELECT 1")
            assert cursor.fetchall() == [(1,)]

    @pytest.mark.parametrize("password", [PASSWORD, EVE], ids=["password", "token"])
    def test_a_user_with_both_may_give_either_as_password(self, server: Served, password: str) -> None:
        assert log_in(server, basic("eve", password))[0] == 200

    def test_only_the_role_admin_administers(self, server: Served) -> None:
        assert [is_admin(server, token) for token in (ADMIN, ANA, BOB)] == [True, False, False]

    @pytest.mark.parametrize("case", WRONG)
    def test_anything_else_is_refused(self, server: Served, case: str) -> None:
        code, body = log_in(server, WRONG[case])
        assert (code, body["error"]["kind"]) == (401, "unauthenticated")

    def test_the_hash_is_not_a_password(self, server: Served, password_users: str) -> None:
        refusal(server, "http", "dan", re.search(r'\$argon2id[^"]+', password_users)[0], "Basic")

    def test_a_postgres_client_cannot_use_a_token_under_another_name(self, server: Served) -> None:
        refusal(server, "postgres", "admin", ANA)

    @pytest.mark.parametrize("protocol", PROTOCOLS)
    def test_an_unknown_user_and_a_wrong_password_look_alike(
        self, lakemoor: Lakemoor, password_users: str, protocol: str
    ) -> None:
        with serve(lakemoor, password_users, environment={"EVE_TOKEN": EVE}) as server:
            known, unknown = (refusal(server, protocol, user, "a-guess", "Basic") for user in ("dan", "zed"))
        assert known.replace("dan", "zed") == unknown

    def test_a_hash_is_argon2id_with_a_salt_of_its_own(self, lakemoor: Lakemoor, password_users: str) -> None:
        hashed = hash_of(lakemoor, PASSWORD)
        assert re.fullmatch(r"\$argon2id\$v=19\$m=\d+,t=\d+,p=\d+\$[\w+/]+\$[\w+/]+", hashed)
        assert hashed not in password_users

    def test_an_empty_password_gets_no_hash(self, lakemoor: Lakemoor) -> None:
        assert lakemoor.command("hash-password", stdin="\n").failed("password").stdout == ""


class TestFirstRun:
    def test_each_start_makes_a_new_admin_token(self, lakemoor: Lakemoor) -> None:
        with serve(lakemoor, environment=NO_ADMIN) as first:
            assert first.console_url == f"{first.http_url}/#token={first.admin_token}"
            assert len(first.admin_token) >= 32
            assert is_admin(first, first.admin_token)
            assert Caller(first, "postgres", "admin", first.admin_token).column("SELECT 1") == [1]
        assert first.admin_token not in first.log_file.read_text()
        with serve(lakemoor, environment=NO_ADMIN) as second:
            assert [status(second, each.admin_token) for each in (first, second)] == [401, 200]

    @pytest.mark.parametrize("way", ["variable", "users", "provider"])
    def test_none_is_made_where_there_is_another_way_in(self, lakemoor: Lakemoor, issuer: FakeIssuer, way: str) -> None:
        toml = {"variable": "", "users": USERS, "provider": issuer.toml()}[way]
        with serve(lakemoor, toml, environment={} if way == "variable" else NO_ADMIN) as server:
            assert server.console_url is None
            assert log_in(server, basic("admin", ""))[0] == 401


class TestFailures:
    def test_the_wait_doubles_for_that_address_alone(self, server: Served) -> None:
        source = new_address()
        for least in (0.25, 0.5, 1):
            assert seconds_to_refuse(server, "Bearer a-guess", source) >= least
        assert 0.25 <= seconds_to_refuse(server, "Bearer a-guess", new_address()) < 2

    def test_the_wait_has_a_limit_and_holds_up_nobody_else(self, server: Served) -> None:
        source = new_address()
        with ThreadPoolExecutor(8) as pool:
            waits = [pool.submit(seconds_to_refuse, server, f"Bearer guess-{n}", source) for n in range(8)]
            eventually(lambda: sum(wait.done() for wait in waits) >= 2)
            assert log_in(server, f"Bearer {ANA}", source)[0] == 200
            assert not all(wait.done() for wait in waits)
        assert 4 <= max(wait.result() for wait in waits) < 8

    def test_passwords_for_one_name_are_tried_one_at_a_time(self, server: Served) -> None:
        source = new_address()
        with ThreadPoolExecutor(3) as pool:
            waits = pool.map(lambda n: seconds_to_refuse(server, basic("dan", f"guess-{n}"), source), range(3))
        assert max(waits) >= 1.7

    def test_each_is_slowed_counted_and_logged_without_its_password(self, lakemoor: Lakemoor) -> None:
        with serve(lakemoor, USERS) as server:
            before = len(server.log())
            for protocol in PROTOCOLS:
                start = time.monotonic()
                refusal(server, protocol, "ana", "a-near-miss", "Basic")
                assert time.monotonic() - start >= 0.25
            assert metric(server, "lakemoor_failed_logins_total") == 3
            assert len([each for each in server.log()[before:] if "login" in json.dumps(each)]) == 3
        assert "a-near-miss" not in server.log_file.read_text()


USER = '[[auth.users]]\nname = "ana"\n'
TOKEN = f'token = "{ANA}"\n'
OIDC = '[auth.oidc]\nissuer = "http://127.0.0.1:PORT"\n'
MISTAKES = {
    "no-name": (f"[[auth.users]]\n{TOKEN}", [1], ["name"]),
    "no-credential": (USER, [1, 2], ["token", "password_hash"]),
    "empty-token": (f'{USER}token = ""', [1, 3], ["token"]),
    "unset-token": (USER + 'token = "${NOT_SET}"', [3], ["token", "NOT_SET"]),
    "misspelt-token": (f'{USER}tokn = "{ANA}"', [3], ["tokn", "token"]),
    "plain-password": (f'{USER}password = "{ANA}"', [3], ["password_hash"]),
    "not-a-hash": (f'{USER}password_hash = "{ANA}"', [3], ["password_hash", "hash-password"]),
    "roles-as-table": (f"{USER}{TOKEN}roles = {{ admin = 1 }}", [4], ["roles"]),
    "one-name-twice": (f'{USER}{TOKEN}{USER}token = "{BOB}"', [4, 5], ["ana"]),
    "one-token-twice": (f'{USER}{TOKEN}[[auth.users]]\nname = "bob"\n{TOKEN}', [4, 6], ["token"]),
    "misspelt-users": (f'[[auth.user]]\nname = "ana"\n{TOKEN}', [1], ["users"]),
    "no-audience": (OIDC, [1], ["audience"]),
    "no-issuer": ('[auth.oidc]\naudience = "a"', [1], ["issuer"]),
    "issuer-not-a-url": ('[auth.oidc]\naudience = "a"\nissuer = "not a url"', [3], ["issuer"]),
    "misspelt-claim": (f'{OIDC}audience = "a"\nrole_claim = "r"', [4], ["role_claim", "roles_claim"]),
    "misspelt-hosts": ('[attach]\nallow_host = ["localhost"]', [2], ["allow_hosts"]),
    "bad-port": ('[attach]\nallow_hosts = ["localhost:99999"]', [2], ["allow_hosts"]),
    "bad-range": ('[attach]\nallow_hosts = ["127.0.0.0/33"]', [2], ["allow_hosts"]),
    "empty-path": ('[attach]\nlocal_paths = [""]', [2], ["local_paths"]),
    "misspelt-limit": ("[server]\nmax_runing = 1", [2], ["max_runing", "max_running"]),
    "nothing-may-run": ("[server]\nmax_running = 0", [2], ["max_running"]),
    "negative-limit": ("[server]\nmax_connections = -1", [2], ["max_connections"]),
    "bad-size": ('[server]\nmax_statement_size = "big"', [2], ["max_statement_size"]),
    "bad-duration": ('[server]\nstatement_timeout = "soon"', [2], ["statement_timeout"]),
    "unknown-discovery": ('[query]\ncatalog_discovery = "polaris"', [2], ["catalog_discovery", "polaris-auto"]),
    "bad-ttl": ('[query]\ndiscovery_ttl = "soon"', [2], ["discovery_ttl"]),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_stops_the_start_and_names_its_place(lakemoor: Lakemoor, dead_url: str, mistake: str) -> None:
    toml, lines, phrases = MISTAKES[mistake]
    file = lakemoor.configure("\n" * 20 + toml.replace("http://127.0.0.1:PORT", dead_url))
    outcome = lakemoor.command("serve", *FREE_PORTS, timeout=10).failed(str(file), *phrases).hides(ANA, BOB)
    assert any(re.search(rf"(:|line ){20 + line}\b", outcome.stderr) for line in lines), outcome.stderr
    assert outcome.stdout == ""


def confused(issuer: FakeIssuer, encoding: Encoding, form: PublicFormat) -> str:
    """A token whose HMAC key is the issuer's public key, which anyone can fetch."""
    return issuer.token(SharedKey(issuer.key.id, issuer.key.public_bytes(encoding, form)))


def with_claims(token: str, **claims: object) -> str:
    header, _, signature = token.split(".")
    return f"{header}.{encode(claims_of(token) | claims)}.{signature}"


def carrying_its_key(issuer: FakeIssuer) -> str:
    key = EllipticKey()
    return issuer.token(key, {"jwk": key.public})


FORGERIES: dict[str, Callable[[FakeIssuer], str]] = {
    "expired": lambda issuer: issuer.token(exp=int(time.time()) - 1),
    "no-expiry": lambda issuer: issuer.token(exp=None),
    "not-yet-valid": lambda issuer: issuer.token(nbf=int(time.time()) + 600),
    "no-audience": lambda issuer: issuer.token(aud=None),
    "other-audiences": lambda issuer: issuer.token(aud=["lake", f"{AUDIENCE}2"]),
    "no-issuer": lambda issuer: issuer.token(iss=None),
    "issuer-below": lambda issuer: issuer.token(iss=f"{issuer.url}/tenant"),
    "no-subject": lambda issuer: issuer.token(sub=None),
    "empty-subject": lambda issuer: issuer.token(sub=""),
    "a-configured-user": lambda issuer: issuer.token(sub="ana"),
    "the-admin": lambda issuer: issuer.token(sub="admin"),
    "changed-claims": lambda issuer: with_claims(issuer.token(), roles=["admin"]),
    "no-signature": lambda issuer: issuer.token().rpartition(".")[0] + ".",
    "another-key": lambda issuer: issuer.token(RsaKey(), {"kid": issuer.key.id}),
    "a-key-of-its-own": carrying_its_key,
    "hs256-with-pem": lambda issuer: confused(issuer, Encoding.PEM, PublicFormat.SubjectPublicKeyInfo),
    "hs256-with-der": lambda issuer: confused(issuer, Encoding.DER, PublicFormat.PKCS1),
}


class TestFakeProvider:
    @pytest.mark.parametrize("forgery", FORGERIES)
    def test_a_token_that_does_not_hold_is_refused(self, server: Served, issuer: FakeIssuer, forgery: str) -> None:
        assert status(server, issuer.token()) == 200
        refusal(server, "http", "carol", FORGERIES[forgery](issuer))

    def test_one_of_several_audiences_is_enough(self, server: Served, issuer: FakeIssuer) -> None:
        assert status(server, issuer.token(aud=["other", AUDIENCE])) == 200

    def test_the_name_that_a_postgres_client_gives_does_not_matter(self, server: Served, issuer: FakeIssuer) -> None:
        caller, mark = Caller(server, "postgres", "admin", issuer.token()), unique("mark")
        caller.fails(f"CREATE SCHEMA home.{mark}")
        assert eventually(lambda: {each["user"] for each in server.log() if mark in each.get("sql", "")}) == {"carol"}

    def test_roles_come_from_a_claim(self, server: Served, issuer: FakeIssuer) -> None:
        lists = [["analyst", "admin"], ["analyst"], ["administrator"], None]
        assert [is_admin(server, issuer.token(roles=roles)) for roles in lists] == [True, False, False, False]

    def test_other_claims_can_be_named(self, lakemoor: Lakemoor, issuer: FakeIssuer) -> None:
        with serve(lakemoor, USERS + issuer.toml(user_claim="nick", roles_claim="realm_access.roles")) as server:
            assert is_admin(server, issuer.token(sub="ana", nick="fay", realm_access={"roles": ["admin"]}))
            assert not is_admin(server, issuer.token(nick="fay", roles=["admin"]))
            assert [status(server, issuer.token(nick=nick)) for nick in ("ana", None)] == [401, 401]
            assert eventually(lambda: {each["user"] for each in server.log() if "sql" in each}) == {"fay"}

    def test_a_new_key_is_fetched_and_the_old_one_is_dropped(self, lakemoor: Lakemoor) -> None:
        with FakeIssuer() as issuer, serve(lakemoor, issuer.toml()) as server:
            old, key = issuer.token(), EllipticKey()
            assert [status(server, token) for token in (old, issuer.token())] == [200, 200]
            assert issuer.key_fetches == 1
            issuer.published = [key.public]
            time.sleep(2.1)
            assert [status(server, token) for token in (issuer.token(key), issuer.token(), old)] == [200, 401, 401]

    def test_unknown_keys_do_not_flood_the_provider(self, server: Served, issuer: FakeIssuer) -> None:
        before, start = issuer.key_fetches, time.monotonic()
        with ThreadPoolExecutor(10) as pool:
            assert set(pool.map(lambda _: status(server, issuer.token(EllipticKey())), range(20))) == {401}
        assert issuer.key_fetches - before <= 1 + (time.monotonic() - start) // 2

    def test_a_published_symmetric_key_signs_nothing(self, lakemoor: Lakemoor) -> None:
        key = SharedKey("shared", b"a key that anyone can download!!")
        with FakeIssuer() as issuer:
            issuer.published.append(key.public)
            with serve(lakemoor, issuer.toml()) as server:
                assert [status(server, token) for token in (issuer.token(key), issuer.token())] == [401, 200]

    @pytest.mark.parametrize("trusted", [True, False])
    def test_a_private_authority(self, lakemoor: Lakemoor, tmp_path: Path, trusted: bool) -> None:
        authority = Authority(tmp_path)
        with FakeIssuer() as issuer:
            issuer.use_tls(authority.server())
            named = (authority if trusted else Authority(tmp_path)).certificate
            with serve(lakemoor, issuer.toml(ca_cert=str(named))) as server:
                assert (status(server, issuer.token()) == 200, issuer.key_fetches) == (trusted, int(trusted))

    def test_configured_users_outlast_the_provider(self, lakemoor: Lakemoor, issuer: FakeIssuer, dead_url: str) -> None:
        with serve(lakemoor, USERS + issuer.toml(issuer=dead_url)) as server:
            assert status(server, ANA) == 200

    def test_a_connection_ends_with_its_token_and_a_session_goes_on_with_a_new_one(
        self, server: Served, issuer: FakeIssuer
    ) -> None:
        expiry = int(time.time()) + 3
        old, new = issuer.token(exp=expiry), issuer.token()
        postgres, http, renewed = server.postgres("carol", old), server.http(old), server.http(new)
        with FlightCalls(server) as calls:
            calls.rows(holding(old), SCRATCH)
            http.rows(SCRATCH)
            postgres.execute(SCRATCH)
            time.sleep(expiry + 0.1 - time.time())
            assert calls.rows(holding(new), "FROM kept") == [{"n": 7}]
        renewed.session = http.session
        assert renewed.rows("FROM kept") == [{"n": 7}]
        assert status(server, old) == 401
        with pytest.raises(psycopg.Error, match="expired"):
            postgres.execute("FROM kept")

    @pytest.mark.parametrize(
        ("claims", "code"), [({"roles": []}, 403), ({"sub": "fay"}, 404)], ids=["other-roles", "other-user"]
    )
    def test_a_session_does_not_go_on_with_another_identity(
        self, server: Served, issuer: FakeIssuer, claims: dict[str, object], code: int
    ) -> None:
        http = server.http(issuer.token(roles=["admin"]))
        http.rows(SCRATCH)
        other = server.http(issuer.token(**{"roles": ["admin"]} | claims))
        assert other.post("FROM kept", session=http.session).status_code == code


class TestRealProvider:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, tmp_path_factory: pytest.TempPathFactory, dead_url: str) -> Iterator[Served]:
        with serve(Lakemoor(tmp_path_factory.mktemp("oidc"), dead_url), real_provider()) as served:
            yield served

    @pytest.mark.parametrize("protocol", PROTOCOLS)
    def test_a_good_token_logs_in(self, server: Served, protocol: str) -> None:
        assert Caller(server, protocol, "anyone", real_token()).column("SELECT 7") == [7]

    def test_an_unsigned_token_does_not(self, lakemoor: Lakemoor) -> None:
        with serve(lakemoor, real_provider()) as server:
            claims = claims_of(real_token()) | {"exp": int(time.time()) + 3600}
            assert_refused_everywhere(server, f"{encode({'alg': 'none', 'typ': 'JWT'})}.{encode(claims)}.")

    def test_a_token_for_another_audience_does_not(self, lakemoor: Lakemoor) -> None:
        with serve(lakemoor, real_provider(audience="another")) as server:
            assert_refused_everywhere(server, real_token())

    def test_a_token_of_another_issuer_with_the_same_keys_does_not(self, lakemoor: Lakemoor) -> None:
        with FakeIssuer() as twin:
            twin.published = requests.get(f"{setting('OIDC')}/jwks").json()["keys"]
            with serve(lakemoor, real_provider(issuer=twin.url)) as server:
                assert_refused_everywhere(server, real_token())

    def test_an_expired_token_does_not(self, server: Served, early_token: str) -> None:
        left = claims_of(early_token)["exp"] - time.time()
        assert left < 30, "start the testbed with a small TESTBED_TOKEN_SECONDS, as tests/run does"
        time.sleep(max(0, left + 0.1))
        assert_refused_everywhere(server, early_token)
