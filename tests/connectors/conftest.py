from types import SimpleNamespace

import pytest

from tests.support.increments import duck, lite, maria, post, source  # noqa: F401
from tests.support.tables import in_sqlite


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request):
    if request.param == "sqlite":
        return SimpleNamespace(base="sqlite:///shop.db", url="sqlite:///shop.db?table=t", sql=in_sqlite)
    return request.getfixturevalue("pg")


@pytest.fixture
def pg(postgres):
    schemas = "SELECT quote_ident(nspname) FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema)'"
    for (schema,) in postgres.sql(schemas):
        postgres.sql(f"DROP SCHEMA {schema} CASCADE")
    postgres.sql("CREATE SCHEMA public")
    return SimpleNamespace(base=postgres.url, url=f"{postgres.url}?table=t", sql=postgres.sql)


@pytest.fixture
def my(mysql):
    mysql.sql("DROP DATABASE test", "CREATE DATABASE test")
    return SimpleNamespace(base=mysql.url, url=f"{mysql.url}?table=t", sql=mysql.sql)
