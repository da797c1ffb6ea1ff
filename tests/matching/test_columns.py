import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill.matching import addresses, cleaning, names
from rowmill.matching.headings import heading
from tests.matching.support import ROBERT, answer, matched, strangers, without

NAME = {"first_name": "Robert", "last_name": "Lindqvist"}
HEADINGS = {
    "first_name": "given_name, FirstName, PRIMARY_NAME_FIRST, Forename, cust_fname, name.first, First",
    "last_name": "Surname, PRIMARY_NAME_LAST, Family Name, LNAME, Nachname",
    "full_name": "Name, Contact Name, NATIVE_NAME_FULL, Display Name, Donor Name, First and Last Name",
    "middle_name": "middle_initial, MI",
    "birth_date": "DOB, Date of Birth, birthdate, Date of Birth (dd/mm/yyyy)",
    "email": "E-mail 2, EMAIL_ADDRESS, E-mail 1 - Value, Work Email, email_10, Contact Email, Email__c",
    "phone": "Mobile, phone_1, Business Phone 2, Tel., Customer Phone Number, homephone, Phone (optional)",
    "postal_code": "ZIP, Mailing Zip/Postal Code, ADDR_POSTAL_CODE, postcode",
    "city": "suburb, MailingCity, Address 1 - City, res_city_desc, mailingcity",
    "street": "street_address_1, ADDR_LINE1, Mailing Street, street_name, Address Line One",
    "company": "Employer, Account Name, Company Name, Organization 1 - Name",
    "title": "Job Title",
    "school": "school_3",
    "domain": "Email Domain",
    "linkedin": "LinkedIn URL, URL, LinkedIn_Profile__c",
    "address": "mail_addr1, Company Address, address1_composite",
    "unit": "Address 1 - Extended Address, RESIDENTIAL_SECONDARY_ADDR",
    "id_number": "soc_sec_id, SSN_NUMBER, Passport No, Driver's License Number",
    "row_id": "id, rec_id, RECORD_ID, Unnamed: 0, #, Contact ID, uuid, Row Number, contactid",
    "someone_else": "Owner Email, Assistant Phone, Assistant's Name, Emergency Contact Phone, Created By",
    "other": "Email Opt Out, PHONE_TYPE, IP Address, PASSPORT_COUNTRY, Product Name, Birth City, Fax, 名前",
}


@pytest.mark.parametrize("kind", HEADINGS)
def test_columns_are_recognised_by_the_names_that_people_use(kind):
    assert {
        name: heading(name).kind for name in HEADINGS[kind].split(", ") if heading(name).kind != kind
    } == {}


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("Dr. Robert J. Lindqvist Jr., PhD", ("robert", "j", "lindqvist", "jr")),
        ("LINDQVIST, ROBERT JOHN", ("robert", "john", "lindqvist", None)),
        ("Lindqvist Jr, Robert", ("robert", None, "lindqvist", "jr")),
        ('Robert "Bob" O\'Hare', ("robert", None, "ohare", None)),
        ("Anne-Marie van der Berg", ("anne marie", None, "van der berg", None)),
        ("José García-López", ("jose", None, "garcia lopez", None)),
        ("张秀英", ("xiuying", None, "zhang", None)),
        ("Jane Doe, CFP, M.B.A.", ("jane", None, "doe", None)),
        ("Jane Doe 🚀 | Sales", ("jane", None, "doe", None)),
        ("Mary Senior", ("mary", None, "senior", None)),
        ("Mr Lindqvist", (None, None, "lindqvist", None)),
        ("unknown", (None, None, None, None)),
        ("Christopher Null", ("christopher", None, "null", None)),
        ("Na, Kevin", ("kevin", None, "na", None)),
        ("Nadia NA", ("nadia", None, None, None)),
    ],
)
def test_a_full_name_is_split(text, parts):
    assert names.full_name(text) == parts


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("123 North Main St, Las Vegas NV 89132-1234", "123|n main street|||lasvegas|nv|89132"),
        ("445 Overpass Rd San Ramon CA", "445|overpass road|||sanramon|ca|"),
        ("Suite 900, 1450 N City Rd", "1450|n city road|900||||"),
        ("9 Quarry Ln #2B\nMilton, Massachusetts 02186, USA", "9|quarry lane|2b||milton|ma|2186"),
        ("Ansbacher Strasse 23, 56422 Düsseldorf", "23|ansbacher street|||dusseldorf||56422"),
        (
            "18 Danver Place, Loughborough, LE11 1UU, United Kingdom",
            "18|danver place|||loughborough||le111uu",
        ),
        ("4/12 Smith St, Carlton VIC 3053", "12|smith street|4||carlton|vic|3053"),
        ("305-1200 Bay St, Toronto ON M5R 2A5", "1200|bay street|305||toronto|on|m5r2a5"),
        ("#4B - 950 W 5th Ave", "950|w 5th avenue|4b||||"),
        ("210-214 High St", "210|214 high street|||||"),
        ("37-12 Main St", "37|12 main street|||||"),
        ("Hauptstr. 5, 10115 Berlin", "5|haupt street|||berlin||10115"),
        ("Fairview, OR 97024", "||||fairview|or|97024"),
        ("P.O. Box 12987, Chicago, IL", "12987|pobox|||chicago|il|"),
    ],
)
def test_a_one_line_address_is_split(text, parts):
    assert "|".join(part or "" for part in addresses.parsed(text, whole=True)) == parts


@pytest.mark.parametrize(
    "text",
    [
        "1980-03-17",
        "17/03/1980",
        "3/17/80",
        "17.3.1980",
        "19800317",
        "03171980",
        "Mar 17th, 1980",
        "17-Mar-80",
        "29297",
        "Mon Mar 17 00:00:00 UTC 1980",
        "1980-03-17T00:00:00Z",
    ],
)
def test_every_spelling_of_a_birth_date_is_one_date(text):
    assert cleaning.birth_date(text) == (19800317, False)


@pytest.mark.parametrize("street", ["305-1200 Bay St", "305 - 1200 Bay St", "305 / 1200 Bay St"])
def test_a_unit_before_the_number_tells_the_flats_of_a_house_apart(street):
    flats = [ROBERT | {"id": unit, "street": f"1200 Bay Street, Apt {unit}"} for unit in ("1", "305", "306")]
    found = answer({"street": street, "city": "Fairview", "zip": "97024"}, *flats, match_logic="ADDRESS")
    assert (found.status, found.id) == ("matched", "305")


def test_a_surname_that_is_spelt_like_a_placeholder_counts_if_it_is_written_as_a_name():
    written = ["Na", "Null", "Blank", "NA", "N/A", "NULL", "null", "Nan", "None"]
    assert [names.last_name(text)[2] for text in written] == ["na", "null", "blank", *[None] * 6]


def test_a_date_whose_order_is_unknown_agrees_either_way():
    for theirs in ("1980-03-04", "1980-04-03"):
        assert "same birth date" in answer(NAME | {"dob": "03/04/1980"}, ROBERT | {"dob": theirs}).reason


_PIECES = [
    "1",
    "12b",
    "St",
    "apt",
    "#",
    ",",
    "PO Box",
    "Jr",
    "Mr",
    "-",
    "van",
    "90210",
    "é",
    "王",
    "/",
    "Mar",
    " ",
    "\n",
]


@given(st.one_of(st.text(max_size=30), st.lists(st.sampled_from(_PIECES), max_size=8).map(" ".join)))
def test_any_text_can_be_cleaned(text):
    heading(text)
    cleaning.birth_date(text)
    parts = [*names.full_name(text), *names.first_name(text), *names.last_name(text), cleaning.company(text)]
    parts += [*addresses.parsed(text, whole=True), *addresses.parsed(text, True), addresses.postcode(text)]
    assert all(part is None or (part.strip() and part.isascii()) for part in parts)


@pytest.mark.parametrize("name", ["E-mail Display Name", "Address 1: Name", "Zip4", "Sends Since Last Email"])
def test_a_column_that_only_mentions_a_kind_is_not_of_it(name):
    assert heading(name).kind == "other"


def test_what_says_nothing_of_a_person_is_missing():
    assert cleaning.birth_date("0001-01-01") is None
    assert cleaning.domain("https://www.facebook.com/robert") is None
    assert [cleaning.linkedin(url) for url in ("example.com", "https://example.com/in/stock")] == [None, None]


@pytest.mark.parametrize(
    "cell", ["202-555-0177 202-555-0143", "(202) 555-0143/(202) 555-0177", "202\u2013555\u20110143"]
)
def test_a_phone_is_found_in_its_cell(cell):
    assert answer(NAME | {"phone": cell}, ROBERT | {"phone": "2025550143"}).reason.startswith("same phone")


def test_addresses_that_google_puts_in_one_cell_are_several():
    contact = NAME | {
        "Address 1 - Street": "2 Elm Way ::: 14 Alder Rd",
        "Address 1 - City": "Ely ::: Fairview",
    }
    assert answer(contact, ROBERT).reason.endswith("same address")


def test_a_very_long_cell_is_compared_by_its_beginning_and_delivered_whole():
    cell = "co " * 300_000
    found = answer(without(ROBERT) | {"company": cell + "x"}, ROBERT | {"company": cell + "y"})
    assert (found.status, found.row["company"], found.row["ref_company"]) == (
        "matched",
        cell + "x",
        cell + "y",
    )


def test_the_two_files_need_not_agree():
    contact = {"Contact Name": "Lindqvist, Robert", "Address": "14 Alder Rd, Fairview, OR 97024-1100"}
    for found in (answer(contact, ROBERT), matched(without(ROBERT), [contact])[0]):
        assert (found.status, found.reason) == ("matched", "same first name; same surname; same address")


def test_nested_json_is_looked_into():
    contact = {
        "name": {"first": "Robert", "last": "Lindqvist"},
        "emails": ["a@example.org", "rl@example.com"],
    }
    found = answer(contact, ROBERT | {"email": "rl@example.com"})
    assert (found.reason, found.row["name"]) == ("same email; same first name; same surname", contact["name"])


@pytest.mark.parametrize("columns", ["Work {}|Home {}", "{}_1|{}_2", "Address 1 - {}|Address 2 - {}"])
def test_two_addresses_in_a_row_are_two_addresses(columns):
    def reason(*two):
        parts = zip(columns.split("|"), two, strict=True)
        contact = {
            form.format(key): text
            for form, each in parts
            for key, text in zip(("Street", "Zip"), each, strict=True)
        }
        return answer(NAME | contact, ROBERT).reason.rpartition("; ")[2]

    assert reason(("2 Elm Way", "10001"), ("14 Alder Road", "97024")) == "same address"
    assert reason(("2 Elm Way", "97024"), ("14 Alder Road", "10001")).startswith("address differs")


def test_a_state_code_beside_the_state_is_no_second_address():
    contact = NAME | {"MailingStreet": "2 Elm Way", "MailingState": "Oregon", "MailingStateCode": "OR"}
    assert answer(contact, ROBERT | {"state": "OR"}).reason.endswith("address differs")


def test_the_first_of_two_surnames_counts():
    found = answer({"name": "Robert Lindqvist Soto", "street": "14 Alder Road"}, ROBERT)
    assert (found.status, "part of the surname is the same" in found.reason) == ("matched", True)


def test_a_second_line_is_part_of_the_address():
    contact = NAME | {"street_address_1": "14 Alder Road", "street_address_2": "Apt 3"}
    assert answer(contact, ROBERT | {"street": "14 Alder Rd #4"}).reason.endswith(
        "same building, another unit"
    )


@pytest.mark.parametrize(
    ("column", "counts"),
    [("Loyalty Card", True), ("record_id", False), ("Owner Email", False), ("position_in_list", False)],
)
def test_another_shared_column_counts_unless_it_numbers_rows_or_is_about_someone_else(column, counts):
    people = [
        NAME | {"id": str(n), column: n + 1 if column == "position_in_list" else f"k{n}x@example.com"}
        for n in range(4)
    ]
    [found] = matched(without(people[2]), people)
    assert (found.id, f"same {column}" in found.reason) == (("2", True) if counts else ("0", False))


def test_a_rare_value_of_another_column_weighs_more_than_a_common_one():
    people = [each | {"club": "chess" if n > 5 else f"rare{n}"} for n, each in enumerate(strangers(300))]
    people[0] |= NAME
    people[9] |= NAME | {"first_name": "Wei"}
    people += [people[0] | {"id": "x", "club": None}, people[9] | {"id": "y", "club": None}]
    rare, common = matched([without(people[n], "street", "city", "zip") for n in (0, 9)], people)
    assert rare.confidence > 0.9 > 0.6 > common.confidence


def test_field_corrects_the_mapping_in_either_file():
    contact = {"who": "Robert Lindqvist", "email": "wei@example.com"}
    people = [ROBERT | {"email": "x@example.com", "c7": "rl@example.com"}]
    fields = {"name": "who", "email": ["c7", "reach"], "ignore": "email"}
    [found] = matched(contact | {"reach": "rl@example.com"}, people, fields=fields)
    assert found.reason == "same email; same first name; same surname"


@pytest.mark.parametrize(
    ("contact", "settings", "message"),
    [
        ({"colour": "red", "city": "Fairview"}, {}, "nothing to match on.*colour .other.*--field"),
        ([{}, {}], {}, "nothing to match on.*no columns"),
        (NAME, {"match_logic": "EMAIL"}, "must both have an email"),
        (NAME, {"fields": {"emial": "x"}}, "did you mean email"),
        (NAME, {"fields": {"email": "frist_name"}}, "neither file has a column"),
        (NAME | {"match_id": 1}, {}, "already have a column match_id"),
        (NAME, {"threshold": 90}, "threshold"),
    ],
)
def test_what_cannot_be_matched_is_refused(contact, settings, message):
    with pytest.raises(rowmill.RowmillError, match=message):
        matched(contact, [ROBERT], **settings)
