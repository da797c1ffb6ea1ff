import re
from datetime import date

import pandas as pd
import pytest

from rowmill import UsageError
from rowmill.shuttle.loading import load_log_schema
from rowmill.shuttle.model import Event, LogField
from tests.support.log_schemas import FORMAT_1, FORMAT_2, changed, workbook
from tests.support.running import write


def load(tabs, **settings):
    return load_log_schema(workbook(tabs, **settings))


def cell(title, place, value):
    return lambda book: book.get_worksheet_by_name(title).write(place, value)


def test_format_2_is_read():
    schema = load(FORMAT_2)
    assert (schema.id, schema.version, schema.escaping) == ("My Shop", "16.03.15", "sentinel")
    names = "base_time log_version device_id page_id action_id source keyword product_id user"
    assert list(schema.fields) == names.split() and len(schema.header) == 6
    assert schema.header[0] == LogField(
        "base_time", "string", None, "Device clock", False, "17", "df(yyyyMMddHHmmssSSS)",
        automatic=("android", "web"),
    )  # fmt: skip
    assert (schema.version_field, schema.encrypted) == ("log_version", ["device_id"])
    assert schema.fields["user"].children == (LogField("user.pets[*].name", "string", length="1~"),)
    assert schema.log_key == ("page_id", "action_id")
    assert schema.events == (
        Event(("/search", ""), ("keyword",), {"source": "in(web)"}),
        Event(("/search", "tap.product"), ("user", "product_id"), {"product_id": ">0"}),
    )
    assert schema.codes == {"source": {"web": "The site", "app": ""}}


def test_format_1_is_read():
    schema = load(FORMAT_1)
    assert [field.name for field in schema.header] == [
        "log_time",
        "log_version",
        "page_id",
        "action_id",
        "mdn",
    ]
    assert [(field.name, field.rule) for field in schema.body] == [("poc", "code(poc)"), ("counts", ">=0")]
    assert [field.nullable for field in schema.header] == [False, False, True, True, False]
    assert (schema.encrypted, schema.codes) == (["mdn"], {"poc": {"01": "App"}})
    assert schema.events == (
        Event(("/main", "tap"), ("poc", "counts")),
        Event(("/main", ""), ("poc",), {"mdn": "$empty"}),
        Event(("", "ERROR"), (), {"mdn": "or($empty,$nonempty)"}),
    )


def test_format_1_may_leave_out_the_row_of_names():
    layout = re.sub(r".*page_id:action_id.*\n", "", FORMAT_1["#layout"])
    assert load(FORMAT_1 | {"#layout": layout}) == load(FORMAT_1)


def test_a_merged_cell_holds_for_every_event_that_it_covers():
    def edit(book):
        layout = book.get_worksheet_by_name("#layout")
        layout.merge_range("E4:F6", "#bypass")

    assert [list(event.rules) for event in load(FORMAT_1, edit=edit).events] == [["action_id", "mdn"]] * 3


def test_a_misspelt_field_under_a_title_is_not_taken_for_a_comment():
    tabs = changed(
        changed(FORMAT_2, "#layout", "#body", "#body | | Third"), "#layout", "product_id", "prodct_id"
    )
    with pytest.raises(UsageError, match="did you mean product_id"):
        load(tabs)


def each_tab(change):
    return {title: change(text) for title, text in FORMAT_2.items()}


BESIDE = """
    #start_systemHeader | | | | | | | | | | #start_encryptFields
    #key | #type | #length | #nullableYN | #description | #rule | #android | #web | | | #key
    base_time | string | 17 | | Device clock | df(yyyyMMddHHmmssSSS) | V | v | | | device_id
    log_version #versionKey | string | | | | | | | | | #end_encryptFields
    device_id | string | | y | | | v
    #end_systemHeader"""


@pytest.mark.parametrize(
    "tabs",
    [
        each_tab(lambda text: re.sub(r"#\w+", lambda tag: tag[0].upper(), text)),
        each_tab(lambda text: "Fill in below #start\n" + text + "\nNotes | #key | body"),
        {f"1. {title.upper()} ": text for title, text in FORMAT_2.items()} | {"Notes": "#start"},
        FORMAT_2 | {"#layout (2)": "#start"},
        FORMAT_2 | {"#infra": BESIDE},
        changed(FORMAT_2, "#dictionary", "body | keyword", "\nThe body\nBody | keyword\u200b"),
        changed(FORMAT_2, "#code", "source | app", "| app"),
        changed(FORMAT_2, "#layout", "#end", "| | | | | #end"),
        changed(changed(FORMAT_2, "#layout", "#body", "#body | | | Remark"), "#layout", ">0", ">0 | Ask Kim"),
    ],
    ids=["case", "notes", "titles", "copy", "beside", "headings", "named once", "corner", "comments"],
)
def test_a_workbook_as_people_keep_it_gives_the_same_schema(tabs):
    assert load(tabs) == load(FORMAT_2)


def test_a_block_may_stand_anywhere():
    assert load(FORMAT_2, top=7, left=30, edit=cell("#dictionary", "B11", "#key")) == load(FORMAT_2)


def test_merged_cells_numbers_and_a_version_that_became_a_date_are_read():
    def edit(book):
        tab = book.get_worksheet_by_name
        tab("#layout").merge_range("A4:A5", "/search")
        tab("#layout").merge_range("A2:B2", "#logKey")
        tab("#dictionary").merge_range("A3:A5", "header")
        tab("#infra").write("D8", 17)
        tab("#define").write("A3", date(2016, 3, 15))

    assert load(FORMAT_2, edit=edit) == load(FORMAT_2)


@pytest.mark.parametrize(
    ("title", "place", "value", "message"),
    [
        ("#dictionary", "C7", "lng", "did you mean long?"),
        ("#dictionary", "A7", "bdy", "header, body or json_child"),
        ("#dictionary", "E7", "maybe", "true or false"),
        ("#dictionary", "E2", "#nulableYN", "did you mean #nullableYN?"),
        ("#dictionary", "G6", "code(nope)", "nope"),
        ("#dictionary", "D9", "x", "user.pets[*].name: length"),
        ("#dictionary", "B9", "usr.name", "must begin with the name of a json field"),
        ("#infra", "A3", "devce_id", "did you mean device_id?"),
        ("#infra", "A3", "user", "a json field cannot be encrypted"),
        ("#infra", "A3", "user.pets[*].name", "inside a json field cannot be encrypted"),
        ("#layout", "D4", "keywrd", "did you mean keyword?"),
        ("#layout", "C4", "in(", "source: rule in("),
        ("#layout", "C3", "sorce", "did you mean source?"),
        ("#code", "B4", "web", "has web twice"),
        ("#code", "B4", date(2016, 1, 2), "has become a date"),
        ("#code", "B4", 12345678901234567890, "lost digits"),
        ("#define", "A3", "16 03", "no space or colon"),
        ("#define", "C3", "XY", "the only #format is HM"),
    ],
)
def test_a_mistake_is_told_once_with_its_cell(title, place, value, message):
    with pytest.raises(UsageError) as caught:
        load(FORMAT_2, edit=cell(title, place, value))
    assert str(caught.value).startswith(f"schema.xlsx, tab {title}, cell {place}: ")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("tabs", "message"),
    [
        (changed(FORMAT_2, "#layout", "#start", "#start\n"), "cell A2: the row of tags must come directly"),
        (changed(FORMAT_2, "#dictionary", "#end", ""), "cell A1: this #start has no #end"),
        (changed(FORMAT_2, "#dictionary", "#type", "type"), "the tag row has no #type"),
        (changed(FORMAT_2, "#infra", "#start_encryptFields", "#start_encrypt"), "no #start_encryptFields"),
        (
            changed(FORMAT_2, "#infra", "_encryptFields", "_encryptField"),
            "did you mean #start_encryptFields?",
        ),
        (changed(FORMAT_2, "#layout", "/search |    ", "|"), "cell A4: this row has no key"),
        ({title.replace("infra", "infr"): text for title, text in FORMAT_2.items()}, "did you mean #infra?"),
        ({"Orders": "id | total"}, "there is no tab #dictionary"),
        (changed(FORMAT_1, "#dictionary", "required(mdn)", "mdn.execute()"), "cell D7: mdn: mdn.execute()"),
        (changed(FORMAT_1, "#layout", "#bypass", "poc"), "cell F6: this cell takes mdn, #bypass or nothing"),
    ],
)
def test_a_broken_workbook_is_refused_with_the_cause(tabs, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load(tabs)


def test_a_file_that_is_no_workbook_is_refused():
    with pytest.raises(UsageError, match="as a workbook"):
        load_log_schema(write("s.xlsx", "id: Shop"))


def test_an_ods_file_is_read_like_any_other():
    pd.DataFrame([["#start"]]).to_excel("s.ods", sheet_name="#define")
    with pytest.raises(UsageError, match="tab #define, cell B2: this #start has no #end"):
        load_log_schema("s.ods")
