import uuid
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from rowmill.server.accounts import Accounts
from tests.support.browser import Visitor
from tests.support.running import rowmill
from tests.support.server import PASSWORD, Server


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[3] / "examples"


@pytest.fixture(scope="session")
def site(tmp_path_factory, examples):
    """A server with the examples' people, lookup and log schema."""
    folder = tmp_path_factory.mktemp("pages")
    (folder / "key").write_bytes((examples.parent / "tests/support/encrypted/sample.key").read_bytes())
    (folder / "key").chmod(0o600)
    limits = ("--max-part-mib", 2, "--max-account-mib", 3)
    with Server(*limits, "--nightly", "off", home=folder / "home") as server:

        def run(*arguments):
            result = rowmill(*arguments, env=server.environment, cwd=folder)
            assert result.returncode == 0, result.stderr
            return result.stdout.decode().strip()

        server.run = run
        run("population", "load", examples / "match/people.csv")
        run("lookup", "load", "networks", examples / "networks.csv", "--key", "network", "--detect-types")
        server.token = run(
            "shuttle", "publish", examples / "shuttle/shop.yaml", "--to", "collected/", "--key-file", "key"
        )
        yield server


@pytest.fixture
def new_email(site):
    def make():
        Accounts(site.store).add(email := f"{uuid.uuid4().hex[:8]}@example.org", PASSWORD)
        return email

    return make


@pytest.fixture
def new_visitor(site, new_email):
    with ExitStack() as stack:

        def make(logged_in=True):
            visitor = stack.enter_context(closing(Visitor(base_url=site.url, timeout=60)))
            if logged_in:
                assert visitor.log_in(new_email()).status_code == 303
            return visitor

        yield make


@pytest.fixture
def visitor(new_visitor):
    return new_visitor()
