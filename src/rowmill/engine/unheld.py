"""What a sink gets of the values that a database has, and that their column's type cannot hold."""

from collections.abc import Callable
from typing import Any

from rowmill.model import values
from rowmill.model.batch import Batch
from rowmill.model.native import NotText, NumberText
from rowmill.model.protocols import SinkSpec


def encode_natives(encode: Callable[[Batch], Any], spec: SinkSpec, batch: Batch) -> Any:
    """Call a sink's encoder. A sink without types gets each unheld value as its text.

    A database that may hold them gets them too, and for any other sink they are rejects.
    """
    batch.sink_dialect = spec.dialect
    if spec.tabular and batch.natives:
        _write_json_as_text(batch, spec)
    if not spec.typed and any(native.unheld for native in batch.natives.values()):
        _write_as_text(batch, spec)
    return encode(batch)


def _write_json_as_text(batch: Batch, spec: SinkSpec) -> None:
    """Make text of wide numbers, and of JSON that would become a cell, in which a string loses its quotes."""
    from rowmill.model import frames

    natives, batch.natives = batch.natives, {}
    names = [name for name, native in natives.items() if native.is_number or not spec.typed]
    texts = {
        name: frames.comparable(each)
        for name, each in batch.series(names).items()
        if each.dtype == frames.JSON
    }
    if texts:
        batch.put(texts, exact=True)
    batch.natives = natives


def _write_as_text(batch: Batch, spec: SinkSpec) -> None:
    from rowmill.model import frames

    for name, native in batch.natives.items():
        indexes = [index for index, text in native.unheld_at(batch.rows).items() if type(text) is NotText]
        faults = native.faults(name, batch.rows) if indexes else {}
        batch.reject({index: faults[index] for index in indexes})
    found = {name: native.unheld_at(batch.rows) for name, native in batch.natives.items()}
    unheld = {name: texts for name, texts in found.items() if texts}
    batch.natives = {}
    if spec.tabular:
        for name, column in batch.series(list(unheld)).items():
            texts = frames.as_text(column).clone().scatter(list(unheld[name]), list(unheld[name].values()))
            batch.put({name: texts}, exact=True)
    elif unheld:
        records = [dict(record) for record in batch.dicts()]
        for name, by_index in unheld.items():
            for index, text in by_index.items():
                records[index][name] = values.decode(str(text)) if type(text) is NumberText else text
        batch.replace(records, batch.columns)
