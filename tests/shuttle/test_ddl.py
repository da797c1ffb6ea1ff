import pytest
import sqlglot
from sqlglot import exp

from rowmill import UsageError
from rowmill.shuttle.ddl import hive_ddl
from tests.support.log_schemas import field, log_schema


def columns(text):
    [statement] = sqlglot.parse(text, read="hive")
    return [(each.name, each.kind.sql("hive")) for each in statement.this.expressions][3:]


def test_the_table_matches_the_stored_lines():
    headers = field("log_time", description="When"), field("n", "long"), field("pin", "long", encrypt=True)
    schema = log_schema(*headers, field("x", "double"), field("cc", "fixed string(2)"), partition="cc")
    text = hive_ddl(schema, "logs.shop", "hdfs:///logs")
    assert [kind for _, kind in columns(text)] == ["STRING", "BIGINT", "STRING", "DOUBLE", "STRING", "STRING"]
    assert text.startswith("CREATE EXTERNAL TABLE `logs`.`shop` (\n") and "STRING COMMENT 'When',\n" in text
    assert text.splitlines()[-7:] == [
        "  `body` STRING",
        ")",
        "PARTITIONED BY (`part_hour` STRING, `part_cc` STRING)",
        r"ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'",
        "STORED AS TEXTFILE",
        "LOCATION 'hdfs:///logs'",
        "TBLPROPERTIES ('serialization.null.format'='');",
    ]


def test_a_schemas_text_stays_text():
    said = "it's\\'); DROP TABLE x; --\n${env:HOME}\\"
    text = hive_ddl(log_schema(field("a`b", description=said), description=said), location=said)
    assert columns(text) == [("a`b", "STRING"), ("body", "STRING")]
    assert "${" not in text and text.replace("\\;", "").count(";") == 1


def test_a_column_that_hive_cannot_have_is_renamed_with_a_notice():
    notices = []
    names = ["a.b", "a_b", "PAGE", "Body", "part_hour", "log_time"]
    text = hive_ddl(log_schema(*map(field, names)), notice=notices.append)
    renamed = ["a_b_2", "a_b", "PAGE_2", "Body_2", "part_hour_2", "log_time", "body"]
    assert [name for name, _ in columns(text)] == renamed and len(notices) == 4


def test_the_table_is_named_for_the_id():
    assert hive_ddl(log_schema(id="Café No. 1")).startswith("CREATE EXTERNAL TABLE `cafe_no_1` (")


def test_codes_get_a_table():
    _, create, insert = sqlglot.parse(hive_ddl(log_schema(codes={"os": {"01": "Kim's"}})), read="hive")
    assert create.this.this.name == "shop_codes"
    assert [each.this for each in insert.find_all(exp.Literal)] == ["os", "01", "Kim's"]


@pytest.mark.parametrize(("id", "table"), [("상점", None), ("Shop", "a b"), ("Shop", "a.b.c")])
def test_a_name_that_no_table_can_have_is_refused(id, table):
    with pytest.raises(UsageError, match="pass --table"):
        hive_ddl(log_schema(id=id), table)
