"""Splink on one task: `python -m benchmarks.splink_peer SETTINGS FOLDER OUTPUT`.

Splink needs settings for each schema. These follow the style of its published examples; an expert could do
better.
"""

import logging
import sys

import duckdb
import splink.comparison_library as compare
from splink import DuckDBAPI, Linker, SettingsCreator, block_on


def name(column):
    return compare.NameComparison(column)


def edits(column, most=2):
    return compare.LevenshteinAtThresholds(column, list(range(1, most + 1)))


def exact(column):
    return compare.ExactMatch(column).configure(term_frequency_adjustments=True)


def alike(column):
    return compare.JaroWinklerAtThresholds(column, [0.9, 0.7])


_SWAPPED = "l.given_name = r.surname and l.surname = r.given_name"
_DIGITS = "regexp_replace({}, '[^0-9]', '', 'g')"
_DATES = ["%m/%d/%y", "%m/%d/%Y", "%d-%b-%y", "%Y-%m-%d", "%b %d %Y"]
_IDS = "coalesce(SSN_NUMBER, PASSPORT_NUMBER, DRIVERS_LICENSE_NUMBER, NATIONAL_ID_NUMBER)"
_SENZING = f"""
    lower(coalesce(PRIMARY_NAME_FIRST, split_part(PRIMARY_NAME_FULL, ' ', 1))) AS first,
    lower(coalesce(PRIMARY_NAME_LAST, split_part(PRIMARY_NAME_FULL, ' ', -1))) AS last,
    try_strptime(DATE_OF_BIRTH, {_DATES})::date::text AS dob,
    lower(nullif(regexp_extract(EMAIL_ADDRESS, '[\\w.]+@[\\w.-]+'), '')) AS email,
    right({_DIGITS.format("PHONE_NUMBER")}, 7) AS phone,
    left(lower(coalesce(ADDR_LINE1, ADDR_FULL)), 12) AS address,
    {_DIGITS.format(_IDS)} AS number
"""

# What is added to the columns; the comparisons; what candidates share; what surely matches; what training
# blocks on.
SETTINGS = {
    "febrl": lambda: (
        "",
        [
            name("given_name"),
            name("surname"),
            *map(edits, ["date_of_birth", "soc_sec_id", "postcode"]),
            exact("street_number"),
        ],
        [
            "given_name surname",
            _SWAPPED,
            "date_of_birth",
            "soc_sec_id",
            "postcode",
            "address_1 state",
            "address_1 street_number",
        ],
        ["soc_sec_id", "given_name surname date_of_birth"],
        ["date_of_birth", "postcode"],
    ),
    "febrl-contact": lambda: (
        "",
        [
            name("given_name"),
            name("surname"),
            edits("postcode"),
            exact("street_number"),
            exact("state"),
            *map(alike, ["address_1", "address_2", "suburb"]),
        ],
        ["given_name surname", _SWAPPED, "postcode", "surname", "address_1", "suburb"],
        ["given_name surname postcode"],
        ["given_name surname", "postcode"],
    ),
    "households": lambda: (
        "nullif(concat_ws(' ', street_number, street_name, unit_number), '') AS address",
        [name("first_name"), name("last_name"), exact("middle_initial"), edits("address")],
        ["first_name", "last_name", "street_name"],
        ["first_name last_name address"],
        ["first_name last_name", "address"],
    ),
    "fake-1000": lambda: (
        "",
        [name("first_name"), name("surname"), edits("dob"), exact("city"), compare.EmailComparison("email")],
        ["first_name", "surname", "dob", "email"],
        ["email", "first_name surname dob"],
        ["dob", "email", "first_name"],
    ),
    "senzing": lambda: (
        _SENZING,
        [
            name("first"),
            name("last"),
            edits("dob", 1),
            *map(compare.ExactMatch, ["email", "phone", "address", "number"]),
        ],
        ["1 = 1"],
        ["email", "phone", "number", "first last dob"],
        ["last", "dob"],
    ),
    "population": lambda: (
        "",
        [
            name("first_name"),
            name("last_name"),
            *map(exact, ["email", "phone", "zip", "employer"]),
            edits("street"),
        ],
        ["email", "phone", "first_name last_name", "zip last_name", "zip street"],
        ["email", "first_name last_name phone", "first_name last_name zip"],
        ["email", "phone"],
    ),
}


def rule(text):
    return text if "=" in text else block_on(*text.split())


def main(which, folder, output):
    added, comparisons, candidates, certain, training = SETTINGS[which]()
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    api, tables = DuckDBAPI(connection), []
    for side in ("contacts", "reference"):
        connection.execute(
            f"CREATE TABLE {side} AS SELECT *, {added} FROM read_csv(?, all_varchar = true)",
            [f"{folder}/{side}.csv"],
        )
        tables.append(api.register(side, dataset_display_name=side))
    settings = SettingsCreator(
        link_type="link_only",
        unique_id_column_name="id",
        comparisons=comparisons,
        blocking_rules_to_generate_predictions=list(map(rule, candidates)),
    )
    linker = Linker(tables, settings, log_level=logging.ERROR)
    linker.training.estimate_probability_two_random_records_match(list(map(rule, certain)), recall=0.7)
    linker.training.estimate_u_using_random_sampling(max_pairs=1e7 if which == "population" else 1e6, seed=1)
    for each in training:
        linker.training.estimate_parameters_using_expectation_maximisation(rule(each))
    pairs = linker.inference.predict(threshold_match_probability=0.5).physical_name
    best = "id_l AS id, arg_max(id_r, match_weight) AS match_id, max(match_probability) AS match_confidence"
    connection.sql(f"SELECT {best} FROM {pairs} GROUP BY id_l").write_csv(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
