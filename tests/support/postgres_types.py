"""A PostgreSQL table with a column of each kind of type, and each type's awkward values."""

TYPES = """
    CREATE TYPE mood AS ENUM ('sad', 'so so', '');
    CREATE DOMAIN price AS numeric(7, 2) CHECK (VALUE >= 0);
    CREATE TYPE pair AS (n int, t text);
"""

VALUES = {
    "smallint": ["-32768", "7"],
    "integer": ["2147483647"],
    "bigint": ["-9223372036854775808"],
    "oid": ["4294967295"],
    "real": ["0.1", "3.4028235e38", "1e-45", "NaN", "-0", "-Infinity"],
    "double precision": ["0.30000000000000004", "5e-324", "Infinity", "-0"],
    "numeric(10, 2)": ["1.50", "-99999999.99", "NaN"],
    "numeric(38, 38)": ["0." + "9" * 38],
    "numeric(60, 10)": ["9" * 50 + ".0123456789"],
    "numeric(3, -2)": ["12300"],
    "numeric": ["1.500", "1e-50", "9" * 80, "NaN", "-Infinity"],
    "money": ["-92233720368547758.08", "1234.5"],
    "boolean": ["t", "f"],
    "text": ["", " ", "a\tb\nc\rd\\e\b\f\v", r"\N", r"\.", r"\\n", '"', "\ufeffé😀", "NULL"],
    "varchar(5)": ["abcde", "", "a  "],
    "char(4)": ["a", ""],
    '"char"': ["x", ""],
    "name": ["n"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "inet": ["192.0.2.1/24", "2001:db8::1"],
    "cidr": ["192.0.2.0/24"],
    "macaddr": ["08:00:2b:01:02:03"],
    "json": ['{"b": 1.50,\n "a": 1, "a": 2}', "null", '"1"', '"\\u0000"', " [ ] "],
    "jsonb": ['{"a": [1, 2.50, "x\\ty"]}', "null", '"1"', "1", "1e400"],
    "xml": ["<a>1</a>text"],
    "bytea": ["", r"\x00ff5c0a"],
    "bit(3)": ["101"],
    "bit varying": ["", "10"],
    "date": ["2024-02-29", "0001-01-01", "9999-12-31", "0044-03-15 BC", "12345-01-01", "infinity"],
    "time": ["00:00", "23:59:59.999999", "24:00:00"],
    "timetz": ["12:00:00.5+05:30"],
    "timestamp": [
        "2024-01-02 03:04:05.678",
        "0044-03-15 12:00 BC",
        "294276-12-31 23:59:59",
        "12345-01-01 00:00:00",
        "-infinity",
    ],
    "timestamp(0)": ["2024-01-02 03:04:05"],
    "timestamptz": [
        "2024-01-02 03:04:05.000001+09",
        "1800-01-01 00:00+00",
        "0044-03-15 12:00+00 BC",
        "infinity",
    ],
    "interval": [
        "1 year 2 months -3 days 04:05:06.789",
        "-1 month +1 second",
        "0",
        "-0.5 seconds",
        "1000 hours",
    ],
    "interval day to second(2)": ["3 days 1.25 seconds"],
    "integer[]": ["{}", "{1,NULL}", "{{1,2},{3,4}}", "[0:1]={5,6}"],
    "text[]": [r'{"",NULL,"NULL","a,b","{x}","q\"\\ z",é}', '{"a\nb\\\\"}', r'{"\""}', "{{a},{b}}"],
    "numeric(5, 2)[]": ["{1.50,NULL}", "{NaN}"],
    "numeric[]": ["{1.5,1.50}"],
    "timestamptz[]": ['{"2024-01-02 03:04:05+00"}', "{infinity}"],
    "bytea[]": [r'{"\\x00ff"}'],
    "boolean[]": ["{t,f,NULL}"],
    "jsonb[]": [r'{"{\"a\": 1}",null,"null"}'],
    "box[]": ["{(1,1),(0,0);(2,2),(1,1)}"],
    "int2vector": ["1 2"],
    "point": ["(0.1,2)"],
    "tsvector": ["a:1 b"],
    "int4range": ["[1,5)", "empty"],
    "tstzrange": ["[2024-01-01 00:00+09,infinity)"],
    "datemultirange": ["{[2024-01-01,2024-02-01)}"],
    "mood": ["so so", ""],
    "mood[]": ['{sad,"so so",""}'],
    "price": ["1.50"],
    "price[]": ["{1.50}"],
    "pair": ['(1,"a b")', "(,)"],
}
"""For each type, values as PostgreSQL reads them."""

COLUMNS = {kind: f"c{number}" for number, kind in enumerate(VALUES)}


def create(connection, table="kinds"):
    """Create the types and the table. Each value has a row of its own, and a last row has only nulls."""
    columns = ", ".join(f"{name} {kind}" for kind, name in COLUMNS.items())
    connection.execute(f"{TYPES} CREATE TABLE {table} (id serial PRIMARY KEY, tag text NOT NULL, {columns})")
    for kind, values in VALUES.items():
        for value in values:
            connection.execute(f"INSERT INTO {table} (tag, {COLUMNS[kind]}) VALUES (%s, %s)", (kind, value))
    connection.execute(f"INSERT INTO {table} (tag) VALUES ('nulls')")
