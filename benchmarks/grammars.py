"""The same rows through a resource descriptor with each grammar, beside those through `csvGrammar`."""

import tempfile
from pathlib import Path

from astropy.io import fits
from astropy.table import Table

from benchmarks.measure import ROWMILL, agree, describe_machine, digest, ratio, side_by_side, writing

ROWS, FILES = 200_000, 2_000
NAMES = ("id", "name", "ra", "dec")
DESCRIPTOR = """
<resource schema="bench" resdir=".">
  <table id="main" onDisk="True">
    <column name="id" type="integer"/>
    <column name="name" type="text"/>
    <column name="ra" type="double precision"/>
    <column name="dec" type="double precision"/>
  </table>
  <data id="import"><sources pattern="data/*"/>{}<make table="main"/></data>
</resource>
"""
READER = f"""
with open(self.sourceToken) as lines:
    for line in lines:
        yield dict(zip({NAMES}, line.split()))
"""
CUSTOM = f"""
from gavo.grammars.customgrammar import CustomRowIterator

class RowIterator(CustomRowIterator):
    def _iterRows(self):{READER.replace(chr(10), chr(10) + " " * 8)}
"""


def as_text(line, header=""):
    return lambda path, rows: path.write_text(header + "".join(line.format(*row) for row in rows))


def as_table(file_format, **options):
    return lambda path, rows: Table(rows=rows, names=NAMES).write(path, format=file_format, **options)


def as_fits_header(path, rows):
    cards = [(name.upper(), value) for name, value in zip(NAMES, rows[0], strict=True)]
    fits.PrimaryHDU(header=fits.Header(cards)).writeto(path)


CSV = "<csvGrammar/>", as_text("{},{},{},{}\n", ",".join(NAMES) + "\n")
COLUMNS = as_text("{:8} {:12} {:10} {:10}\n")
PATTERN = r"\s+".join(rf"(?P&lt;{name}>\S+)" for name in NAMES)
ONE_FILE = {
    "csv": CSV,
    "column": (
        "<columnGrammar><colDefs>id:1-8 name:10-21 ra:23-32 dec:34-43</colDefs></columnGrammar>",
        COLUMNS,
    ),
    "re": ('<reGrammar names="id, name, ra, dec"/>', COLUMNS),
    "freeRE": (rf'<freeREGrammar rowProduction="[^\n]+\n" parseRE="\s*{PATTERN}"/>', COLUMNS),
    "fitsTable": ("<fitsTableGrammar/>", as_table("fits")),
    "voTable, TABLEDATA": ("<voTableGrammar/>", as_table("votable")),
    "voTable, BINARY2": ("<voTableGrammar/>", as_table("votable", tabledata_format="binary2")),
    "embedded": (f"<embeddedGrammar><iterator><code>{READER}</code></iterator></embeddedGrammar>", COLUMNS),
    "custom": ('<customGrammar module="reader"/>', COLUMNS),
}
LOWER_KEYS = f"<mapKeys>{', '.join(f'{name}:{name.upper()}' for name in NAMES)}</mapKeys>"
A_FILE_A_ROW = {
    "csv": CSV,
    "keyValue": ("<keyValueGrammar/>", as_text("id = {}\nname = {}\nra = {}\ndec = {}\n")),
    "fitsProd": (f"<fitsProdGrammar>{LOWER_KEYS}</fitsProdGrammar>", as_fits_header),
}


def stars(count):
    return [(n, f"star-{n}", n * 7919 % 360_000 / 1000, n * 4729 % 90_000 / 1000) for n in range(count)]


def compare(title, grammars, files):
    """`files` has the rows of each input file."""
    with tempfile.TemporaryDirectory() as temporary:
        folders, contenders = [Path(temporary, str(number)) for number in range(len(grammars))], {}
        for folder, (name, (grammar, write)) in zip(folders, grammars.items(), strict=True):
            (folder / "data").mkdir(parents=True)
            (folder / "q.rd").write_text(DESCRIPTOR.format(grammar))
            (folder / "reader.py").write_text(CUSTOM)
            for number, rows in enumerate(files):
                write(folder / f"data/{number:06}", rows)
            contenders[name] = writing(folder, "out/*", ROWMILL, "rd", "import", "q.rd", "--to", "out")
        figures = side_by_side(title, contenders, rounds=3)
        agree("the grammars' rows", *(digest(folder / "out/main.jsonl") for folder in folders))
    csv = figures.pop("csv")
    for name, each in figures.items():
        ratio(f"wall, {name} / csv", each.wall / csv.wall)


if __name__ == "__main__":
    describe_machine()
    compare(f"{ROWS:,} rows in one file", ONE_FILE, [stars(ROWS)])
    compare(f"{FILES:,} files of one row", A_FILE_A_ROW, [[row] for row in stars(FILES)])
