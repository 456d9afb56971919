"""A server that never replies gives an error within a minute. The cases wait side by side."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.support.fake_rest import FakeRest
from tests.support.lake import ids, write
from tests.support.lakemoor import Lakemoor, Outcome
from tests.support.s3_proxy import S3Proxy
from tests.support.testbed import S3, unique

PROMISED_SECONDS = 60

# By the operation that hangs: a statement that needs it, and the object that the error must name.
CASES = {
    "grant_token": ("SELECT 1", "fake"),
    "get_config": ("SELECT 1", "fake"),
    "list_namespaces": ("SELECT 1", "fake"),
    "list_tables": ("SHOW TABLES FROM fake.s", "fake"),
    "load_table": ("SELECT * FROM fake.s.orders", "orders"),
    "commit": ("INSERT INTO fake.s.orders VALUES (2)", "orders"),
    "storage": ("SELECT * FROM fake.s.orders", "s3://lake/"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory: pytest.TempPathFactory, dead_url: str) -> Iterator[dict[str, Future[Outcome]]]:
    s3, started = S3.of("S3"), {}
    login = "CREATE SECRET login (TYPE oauth2, CLIENT_ID 'app', CLIENT_SECRET 'client-secret')"
    with ExitStack() as servers, ThreadPoolExecutor(len(CASES)) as pool:
        for operation, (statement, _) in CASES.items():
            folder = tmp_path_factory.mktemp(operation)
            fake = servers.enter_context(FakeRest(folder, **s3.pyiceberg))
            proxy = servers.enter_context(S3Proxy(s3.endpoint))
            write(fake.catalog, "s.orders", ids([1]), location=f"s3://lake/{unique('orders')}")
            if operation == "storage":
                proxy.gate = proxy.hang
            else:
                fake.intercept(operation, fake.hang)
            attach = fake.attach("SECRET login", replace(s3, endpoint=proxy.url).attach_options)
            lakemoor = Lakemoor(folder, dead_url)
            started[operation] = pool.submit(lakemoor.run, login, attach, statement, timeout=PROMISED_SECONDS)
        yield started


@pytest.mark.parametrize("operation", CASES)
def test_a_hang_becomes_an_error(outcomes: dict[str, Future[Outcome]], operation: str) -> None:
    outcomes[operation].result().failed(CASES[operation][1], "timed out")
