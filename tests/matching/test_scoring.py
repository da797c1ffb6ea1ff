import pytest

from benchmarks import labelled
from tests.matching.support import HOME, ROBERT, answer, matched, strangers, without

BOB = without(ROBERT)
NAME = {"first_name": "Robert", "last_name": "Lindqvist"}
REACHED = {"email": "lindqvists@example.com", "phone": "202-555-0143"}


@pytest.mark.parametrize("others", [0, 55])
@pytest.mark.parametrize("filler", [{}, {"first_name": "N/A", "city": "Fairview"}])
def test_blank_contacts_change_no_answer(others, filler):
    people, blank = [ROBERT, *strangers(100)], dict.fromkeys(BOB, "")
    contacts = [blank | {"street": HOME["street"], "zip": HOME["zip"]}, *map(without, people[1 : 1 + others])]
    alone = matched(contacts, people)
    assert alone[0].id == "robert"
    assert matched([*contacts, *[blank | filler] * 60], people)[: len(contacts)] == alone


def test_one_contact_and_one_person_are_enough():
    [found] = matched(BOB, [ROBERT])
    assert (found.status, found.id, found.confidence >= 0.9) == ("matched", "robert", True)


@pytest.mark.parametrize("part", NAME)
def test_half_a_name_is_no_match_however_small_the_reference(part):
    assert matched({part: NAME[part]}, [ROBERT])[0].status in ("possible", "none")


@pytest.mark.parametrize("first", ["Maria", "Roberta", "Albert"])
@pytest.mark.parametrize(
    "shared", [{}, REACHED, {"dob": "1970-03-14"}], ids=["address", "everything", "twin"]
)
def test_an_unlisted_relative_does_not_inherit_a_record(first, shared):
    found = answer(BOB | shared | {"first_name": first}, ROBERT | shared)
    assert found.status in ("none", "possible")
    assert found.row["ref_street"] is None


@pytest.mark.parametrize("listed", [0, 450])
def test_many_relatives_do_not_teach_it_that_first_names_change(listed):
    people = strangers(1000)
    names = [each["first_name"] for each in strangers(500, seed=1)]
    contacts = [without(each) | {"first_name": name} for each, name in zip(people, names, strict=False)]
    contacts[:listed] = map(without, people[:listed])
    statuses = [each.status for each in matched(contacts, people)]
    assert (statuses[:listed].count("matched"), statuses[listed:].count("matched")) == (listed, 0)


def test_each_of_a_household_gets_their_own_record():
    people = [ROBERT | REACHED | {"id": name, "first_name": name} for name in ("Mark", "Mary", "Marsha")]
    assert [(each.status, each.id) for each in matched(list(map(without, people)), people)] == [
        ("matched", each["id"]) for each in people
    ]


def test_an_address_counts_once_however_many_parts_it_has():
    def confidence(parts):
        people = [
            {"first_name": "Ann", "last_name": f"Smith{'x' * n}", **HOME, "state": "OR"} for n in range(9)
        ]
        people += [each | {"state": "NY"} for each in strangers(200, BOB)]
        contact = {"first_name": "A", "last_name": "Smith"} | {part: people[0][part] for part in parts}
        return matched(contact, people)[0].confidence

    assert confidence(["zip", "city", "state"]) == pytest.approx(confidence(["zip"]), abs=0.03)


def test_namesakes_share_the_probability_and_a_tie_is_ambiguous():
    found = answer(NAME, ROBERT, ROBERT | {"id": "twice", "street": "2 Elm Way"})
    assert (found.status, found.id, found.row["ref_city"]) == ("ambiguous", "robert", None)
    assert 0.4 < found.confidence <= 0.5
    assert "twice fits about as well" in found.reason
    assert answer(NAME, ROBERT, ROBERT | {"id": "twice"}, threshold=0.3).status == "ambiguous"


def test_a_name_that_is_common_in_the_reference_says_less_whatever_the_contacts_have():
    people = [{"first_name": "John", "last_name": each["last_name"]} for each in strangers(100)]
    people += [{"first_name": each["first_name"], "last_name": "Smith"} for each in strangers(100)]
    common, rare = (
        {"first_name": "John", "last_name": "Smith"},
        {"first_name": "Zebulon", "last_name": "Quist"},
    )
    answers = matched([common, *[rare] * 30], [*people, common, rare])
    assert answers[0].status == "none"
    assert answers[1].confidence == matched(rare, [*people, common, rare])[0].confidence > 0.9


@pytest.mark.parametrize("email", ["info@example.com", "r.lindqvist@example.com"])
def test_an_email_is_not_enough_against_another_name(email):
    contact = {"first_name": "Wei", "last_name": "Okafor", "email": email}
    assert answer(contact, ROBERT | {"email": email}).status == "none"


def test_a_value_says_less_the_more_people_hold_it():
    def confidence(holders):
        people = strangers(200, {"id": 0, "email": 0})
        people[:holders] = [each | {"email": "kusha@example.com"} for each in people[:holders]]
        return matched({"email": "kusha@example.com"}, people)[0].confidence

    assert confidence(1) >= 0.9 > 0.25 > confidence(4)


def test_a_value_that_a_crowd_shares_finds_nobody_and_hides_nobody():
    people = [each | {"email": "info@example.com", **HOME} for each in strangers(3000)]
    nobody, somebody = matched(
        [{"email": "info@example.com"}, without(people[7])], people, include_households=True
    )
    assert (nobody.status, nobody.reason) == ("none", "too many people share what is known of this contact")
    assert (somebody.status, somebody.id) == ("matched", people[7]["id"])


@pytest.mark.parametrize(
    ("ours", "theirs", "is_match"),
    [
        ("Bob", "Robert", True),
        ("Margaret", "Peggy", True),
        ("Pat", "Patricia", True),
        ("Stephen", "Steven", True),
        ("Rboert", "Robert", True),
        ("Patrick", "Patricia", False),
        ("Daniel", "Danielle", False),
        ("Mario", "Maria", False),
        ("Mark", "Mary", False),
    ],
)
def test_nicknames_come_from_a_table_and_not_from_spelling(ours, theirs, is_match):
    assert (
        answer(BOB | {"first_name": ours}, ROBERT | {"first_name": theirs}).status == "matched"
    ) == is_match


def test_a_nickname_of_two_housemates_is_ambiguous():
    people = [ROBERT | {"id": name, "first_name": name} for name in ("Patrick", "Patricia")]
    assert answer(BOB | {"first_name": "Pat"}, *people).status == "ambiguous"


@pytest.mark.parametrize(
    ("column", "ours", "theirs"),
    [("suffix", "Jr.", "Sr"), ("dob", "1990-03-15", "1962-10-10"), ("ssn", "201-77-7719", "294-66-9981")],
)
def test_a_conflicting_suffix_birth_date_or_id_number_counts_against(column, ours, theirs):
    father = ROBERT | {column: theirs}
    found = answer(BOB | {column: ours}, father)
    assert (found.status in ("possible", "none"), "differs" in found.reason) == (True, True)
    assert answer(BOB | {column: ours}, father, ROBERT | {"id": "son", column: ours}).id == "son"


@pytest.mark.parametrize(
    ("column", "value", "real"),
    [
        ("email", "", "a@example.com"),
        ("email", "noemail@example.com", "a@example.com"),
        ("phone", "+1", "202-555-0143"),
        ("phone", "000-000-0000", "202-555-0143"),
        ("company", "Unknown", "Acme"),
        ("street", "N/A", "2 Elm Way"),
        ("dob", "1900-01-01", "1980-05-17"),
        ("ssn", "000-00-0000", "294-66-9981"),
    ],
)
def test_a_placeholder_neither_agrees_nor_conflicts(column, value, real):
    alone = answer(NAME, NAME | {"id": "a"})
    for theirs in (value, real):
        found = answer(NAME | {column: value}, NAME | {"id": "a", column: theirs})
        assert (found.confidence, found.reason) == (alone.confidence, alone.reason)


def test_several_emails_and_phones_are_sets_across_columns():
    contact = {
        "Name": "R Lindqvist",
        "E-mail": "old@example.com",
        "E-mail 2": "x@example.org; Rob <RL@example.com>",
    }
    contact |= {"Home Phone": "303 555 0100", "Mobile": "+1 (202) 555-0143 ext. 12"}
    found = answer(contact, ROBERT | {"email": "rl@example.com", "phone": "404-555-0101 / 2025550143"})
    assert (found.status, found.reason) == (
        "matched",
        "same email; same phone; same first initial; same surname",
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("321-3212", "202-321-3212"), ("020 7946 0958", "+44 (0)20 7946 0958"), (2025550143.0, "202.555.0143")],
)
def test_a_phone_need_not_be_valid_or_whole(ours, theirs):
    assert "same phone" in answer(NAME | {"phone": ours}, ROBERT | {"phone": theirs}).reason


def test_the_reason_is_in_plain_words():
    contact = {"first_name": "Bob", "email": "rl@example.com", "street": "5 Pine Court", "zip": "83702"}
    found = answer(contact, ROBERT | {"email": "rl@example.com"})
    assert found.reason == "same email; Bob is a nickname of Robert; address differs"


def test_swapped_names_match():
    found = answer(BOB | {"first_name": "Lindqvist", "last_name": "Bob"}, ROBERT)
    assert (found.status, "Bob is a nickname of Robert" in found.reason, "swapped" in found.reason) == (
        "matched",
        True,
        True,
    )


def test_the_data_adjusts_the_weights():
    people = strangers(400)
    probe = without(people[0]) | {"street": "1 Far Road", "city": "Away", "zip": "11111", "first_name": "V"}
    stayed = [without(each) for each in (*people[1:200], *strangers(200, seed=3))]
    moved = [each | without(other, *NAME) for each, other in zip(stayed, strangers(399, seed=2), strict=True)]
    assert matched([probe, *stayed], people)[0].confidence < matched([probe, *moved], people)[0].confidence


def test_email_logic_looks_at_nothing_else():
    people = [ROBERT | {"email": "rl@example.com"}]
    contacts = [{"first_name": "Wei", "email": "RL@example.com"}, BOB | {"email": "other@example.com"}]
    assert [each.status for each in matched(contacts, people, match_logic="email")] == ["matched", "none"]


def test_address_logic_finds_the_home_and_not_the_neighbours():
    people = [ROBERT, *({"id": name, "street": "9 Quarry Lane Apt 2", "zip": "02186"} for name in "ab")]
    streets = {
        "14 Alder Rd.": "97024",
        "16 Alder Rd": "97024",
        "9 Quarry Ln #3": "2186",
        "9 Quarry Ln #2": "2186",
    }
    contacts = [{"street_address_1": street, "postal_code": code} for street, code in streets.items()]
    found = matched(contacts, people, match_logic="ADDRESS", include_households=True)
    assert [(each.status, each.id) for each in found] == [
        ("matched", "robert"),
        ("none", None),
        ("none", None),
        ("ambiguous", "a"),
        ("household", "a"),
        ("household", "b"),
    ]


@pytest.mark.parametrize(
    ("name", "precision", "f1"), [("households", 0.995, 0.97), ("fake-1000", 0.99, 0.86)]
)
def test_labelled_tasks_are_matched_well_and_confidence_means_what_it_says(
    name, precision, f1, reference_data
):
    import rowmill

    task = reference_data / "matching" / name
    rowmill.match(task / "contacts.csv", "out.csv", reference=task / "reference.csv")
    score = labelled.score(task, labelled.answers_in("out.csv"))
    assert (score.precision >= precision, score.f1 >= f1) == (True, True)
    assert (score.bands["0.9 to 0.99"][2] >= 0.9, score.bands["0.99 and over"][2] >= 0.99) == (True, True)


def test_a_colleague_with_the_same_first_name_is_not_matched():
    work = {"company": "Acme", "Work Phone": "212-555-0100", "title": "Engineer"}
    found = answer(BOB | work | {"last_name": "Baker"}, ROBERT | work)
    assert (found.status, found.reason.endswith("colleague")) == ("possible", True)
    work |= {"email": "robert@example.com"}
    assert answer(BOB | work | {"last_name": "Baker"}, ROBERT | work).status == "matched"


def test_a_father_without_a_suffix_is_not_his_son():
    line = {"phone": "202-555-0143"}
    assert (
        answer(BOB | line | {"dob": "1950-02-11"}, ROBERT | line | {"dob": "1981-07-23"}).status == "possible"
    )


def test_listed_twins_with_rhyming_names_each_get_their_own_record():
    twins = [ROBERT | {"id": name, "first_name": name, "dob": "2001-02-11"} for name in ("Jayden", "Kayden")]
    found = matched(list(map(without, twins)), twins)
    assert [(each.status, each.id) for each in found] == [("matched", "Jayden"), ("matched", "Kayden")]


@pytest.mark.parametrize(
    ("street", "status"), [("14 S Elm St", "none"), ("14 N Elm Ct", "none"), ("14 Elm", "matched")]
)
def test_by_address_alone_another_direction_or_type_is_another_street(street, status):
    found = answer(HOME | {"street": street}, ROBERT | {"street": "14 N Elm St"}, match_logic="ADDRESS")
    assert found.status == status


def test_comparing_in_pieces_changes_no_answer(monkeypatch):
    people = [
        each | {"name_2": "Bob Roe", "email_2": "a@example.com"} for each in strangers(9, ROBERT | REACHED)
    ]
    contacts = list(map(without, people))
    whole = matched(contacts, people)
    monkeypatch.setattr("rowmill.matching.evidence.MAX_PAIRS", 5)
    assert matched(contacts, people) == whole


def test_weights_are_learnt_from_a_list_in_which_no_one_has_a_candidate():
    people = [{"id": f"p{number}", "member": f"m{number}"} for number in range(20)]
    found = matched([{"member": f"stranger{number}"} for number in range(60)], people)
    assert [each.status for each in found] == ["none"] * 60
