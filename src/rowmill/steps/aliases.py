"""Gives each field of a schema its own name, in records that have it under an alias."""

from collections.abc import Sequence
from functools import reduce
from operator import and_

from rowmill.model.batch import Batch
from rowmill.model.lineage import Renaming
from rowmill.model.names import match_names
from rowmill.model.reject import Fault
from rowmill.model.schema import Field
from rowmill.model.values import Record, text_of

_DISAGREE = "has different values under two of its names"


class Aliases:
    def __init__(self, fields: Sequence[Field]) -> None:
        self.names = {alias: field.name for field in fields for alias in field.other_names}
        """Each alias, with its field's name."""
        # A class may give one attribute the name of another as its alias, which then wins.
        self._accepted = {field.name: field.name for field in fields} | self.names

    def resolve(self, batch: Batch) -> None:
        """Rename the aliases. A record is rejected if two names of a field have different values in it."""
        if not self.names:
            return
        new = self._fields_of(batch.names())
        if len(set(new.values())) < len(new):
            self._merge(batch, new)
        else:
            found = match_names(list(self._accepted), new)
            batch.rename({alias: name for alias, name in self.names.items() if alias in found})
        # An alias that this batch lacks counts too, so that a mark on it takes the field in every input.
        batch.lineage += (Renaming(self.names | {key: name for key, name in new.items() if key != name}),)

    def _fields_of(self, keys: Sequence[str]) -> dict[str, str]:
        """Return the field of each key that stands for one with aliases."""
        found = match_names(list(self._accepted), (key for key in keys if isinstance(key, str)))
        aliased = set(self.names.values())
        return {key: self._accepted[name] for name, key in found.items() if self._accepted[name] in aliased}

    def _merge(self, batch: Batch, new: dict[str, str]) -> None:
        """Rename record by record, in a batch that has several names of one field."""
        given, faults = batch.dicts(), dict[int, Fault]()
        empty = (None, "") if batch.origin.layout.is_untyped else (None,)
        renamings = {keys: self._fields_of(keys) for keys in set(map(tuple, given))}
        records: list[Record] = []
        for index, record in enumerate(given):
            renaming, merged = renamings[tuple(record)], dict[str, object]()
            for key, value in record.items():
                name = renaming.get(key, key)
                if merged.get(name) in empty:
                    merged[name] = value
                elif value not in empty and text_of(value) != text_of(merged[name]):
                    faults[index] = Fault(_DISAGREE, name, f"{text_of(merged[name])} and {text_of(value)}")
            records.append(merged)
        lacked = {key: mask for key, mask in batch.lacked.items() if key not in new}
        for name in set(new.values()):
            keys = [key for key in new if new[key] == name]
            if batch.lacked.keys() >= set(keys):
                lacked[name] = reduce(and_, (batch.lacked[key] for key in keys))
        header = batch.columns and list(dict.fromkeys(new.get(key, key) for key in batch.columns))
        batch.replace(records, header)
        batch.lacked = lacked
        batch.reject(faults)
