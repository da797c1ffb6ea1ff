"""Reading a workbook: which of its sheets are loaded, and what the summary says of the others."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

from rowmill.formats.base import ALL_SHEETS, Decoded, Input, Reader
from rowmill.formats.header import matching_row
from rowmill.formats.sheet_table import SheetRows, SheetTable
from rowmill.formats.sheets.book import Book
from rowmill.formats.sheets.opening import open_book
from rowmill.model.errors import RowmillError, suggestion
from rowmill.model.message import Message, Public
from rowmill.model.names import AliasedNames, OnlyNames, folded, match_names
from rowmill.model.protocols import Split


class WorkbookReader(Reader):
    def splits(self, data: Input) -> Iterator[Split | None]:
        with data.as_file() as file, open_book(data.name, file) as book:
            sheets = self._read(book)
        tables, day_zero = self._tables(book, sheets), book.day_zero
        del book, sheets  # an xls or ods book has every sheet in memory
        batches = (batch for table in tables for batch in table.batches(data.name, day_zero))
        yield from (Decoded(batch, number) for number, batch in enumerate(batches))

    def _tables(self, book: Book, sheets: list[SheetRows]) -> list[SheetTable]:
        """Return the tables to load from the sheets that were read, and note the sheets that have none."""
        name, context = book.name, self.context
        if not (filled := [sheet for sheet in sheets if sheet.lines]):
            if context.expected_names:
                raise RowmillError.public(f"{name} is empty: it has not even a header")
            return []
        context.warn(Public(f"empty sheets of {name}"), [sheet.title for sheet in sheets if not sheet.lines])
        if self.options.sheets == [ALL_SHEETS]:
            tables = self._with_one_table(name, filled)
            hidden = [title for title in book.titles if all(sheet.title != title for sheet in sheets)]
            context.warn(Public(f"hidden sheets of {name} passed over; --sheet can name them"), hidden)
        else:
            tables = [self._table(name, sheet) for sheet in filled]
        for table in tables[1:]:
            table.spell_like(tables[0])
        titles, header = [table.title for table in tables], tables[0].header_rows
        context.describe("sheet", titles if titles[1:] else titles[0])
        context.describe("other sheets", [title for title in book.titles if title not in titles])
        context.describe("header", f"row {header[0].line}" if header else "none")
        return tables

    def _read(self, book: Book) -> list[SheetRows]:
        """Return the sheets that were asked for, or else the one that is most likely meant."""
        visible = [title for title in book.titles if title not in book.hidden] or book.titles
        if self.options.sheets == [ALL_SHEETS]:
            return list(self._rows(book, visible))
        if self.options.sheets:
            return list(
                self._rows(book, list(dict.fromkeys(_title(book, each) for each in self.options.sheets)))
            )
        expected, best = self.context.expected_names, list[SheetRows]()
        # The first sheet is most often the one, and then no other has to be inflated.
        for sheet in chain(self._rows(book, visible[:1]), self._rows(book, visible[1:])):
            best = [max([*best, sheet], key=lambda each: each.rank(expected))]
            if sheet.rank(expected) == (3 if expected else 2):
                break
        if best and best[0].lines:
            others = [title for title in book.titles if title != best[0].title]
            topic = f"read sheet {best[0].title} of {book.name}; --sheet can name another"
            self.context.warn(Public(topic), others)
        return best

    def _rows(self, book: Book, titles: Sequence[str]) -> Iterator[SheetRows]:
        for sheet in book.sheets(titles, with_merges=len(self.options.header_lines) > 1) if titles else ():
            yield SheetRows(sheet, self.options)

    def _table(self, name: str, sheet: SheetRows) -> SheetTable:
        may_be_several = len(self.options.sheets) > 1 or self.options.sheets == [ALL_SHEETS]
        place = f"{name} sheet {sheet.title}" if may_be_several else name
        return SheetTable(place, sheet, self.options, self.context)

    def _with_one_table(self, name: str, sheets: list[SheetRows]) -> list[SheetTable]:
        """Return the table that most sheets have, from each of them. Raises if another nearly has it."""
        tables: dict[str, SheetTable] = {}
        for sheet in sheets:
            with suppress(RowmillError):  # a cover sheet need not have a header
                tables[sheet.title] = self._table(name, sheet)
        names = {title: _folded(table.places) for title, table in tables.items()}
        counts, expected = Counter(names.values()), self.context.expected_names
        first = max(
            sheets, key=lambda each: (each.rank(expected), counts[names.get(each.title, frozenset())])
        )
        model = tables.get(first.title) or self._table(name, first)
        chosen, others = [], []
        for sheet in sheets:
            table = tables.get(sheet.title)
            if table and self._is_alike(table, model):
                chosen.append(table)
            elif _is_near(sheet, table, model):
                raise _nearly(table or self._table(name, sheet), model)
            else:
                others.append(sheet.title)
        topic = f"sheets of {name} passed over, as they lack the table of sheet {first.title}"
        self.context.warn(Public(topic), others)
        return chosen

    def _is_alike(self, table: SheetTable, model: SheetTable) -> bool:
        """Whether two tables differ only in order, spelling or aliases, or in columns outside the schema."""
        own, wanted, expected = _folded(table.places), _folded(model.places), self.context.expected_names
        if isinstance(expected, OnlyNames) and (fields := wanted & _folded(expected)):
            return own >= fields
        if isinstance(expected, AliasedNames):
            fields = frozenset(match_names(expected, model.places))
            return own == wanted or bool(fields and match_names(expected, table.places).keys() >= fields)
        return own == wanted


def _title(book: Book, wanted: str) -> str:
    by_number = {str(number): title for number, title in enumerate(book.titles, 1)}
    if title := match_names([wanted], book.titles).get(wanted) or by_number.get(wanted):
        return title
    hint = suggestion(wanted, book.titles)
    raise RowmillError(Message("{} has no sheet {}: {}", Public(book.name), Public(wanted), hint))


def _folded(names: Iterable[str]) -> frozenset[str]:
    return frozenset(map(folded, names))


def _is_near(sheet: SheetRows, table: SheetTable | None, model: SheetTable) -> bool:
    """Whether a sheet's header, or any of its first rows, has most of the names of the model's."""
    shared = _folded(table.places if table else ()) & _folded(model.places)
    header = model.header_rows[-1].filled if model.header_rows else []
    return 2 * len(shared) > len(model.places) or matching_row(sheet.sample, header) is not None


def _nearly(table: SheetTable, model: SheetTable) -> RowmillError:
    found = match_names(list(model.places), table.places)
    lacking = [name for name in model.places if name not in found]
    extra = [name for name in table.places if name not in found.values()]
    return RowmillError(
        Message(
            "{} nearly has the table of sheet {}, but {} {}. Correct its header, or name each sheet to load "
            "with a --sheet of its own",
            Public(table.name),
            Public(model.title),
            Public("lacks" if lacking else "also has"),
            ", ".join((lacking or extra)[:10]),
        )
    )
