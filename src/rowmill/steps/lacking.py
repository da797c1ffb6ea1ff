"""Follows the fields that a record lacked into those that a step computes from them."""

from collections.abc import Iterable

from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.names import match_names


def mark_derived(batch: Batch, name: str, inputs: Iterable[str]) -> None:
    """Call it before the field `name` is set to a function of the fields `inputs`.

    If the result is null, a record counts as lacking it when it lacked an input, and no input was an
    explicit null.
    """
    if batch.columns is not None and not (batch.lacking or batch.absent):
        return
    name, inputs = match_names([name], batch.columns or ()).get(name, name), list(inputs)
    absent = frozenset(batch.absent)
    if batch.frame is None:
        records = batch.dicts()
        nulls = {
            key: [index for index, each in enumerate(records) if each.get(key) is None] for key in inputs
        }
    else:
        records, columns = [], frames.columns_of(batch.frame)
        nulls = {key: frames.comparable(columns[key]).is_null().arg_true().to_list() for key in inputs}
    lacking = batch.lacking or [frozenset()] * len(batch)
    lacked, explicit = set[int](), set[int]()
    for key, indexes in nulls.items():
        for index in indexes:
            is_lacked = key in absent or key in lacking[index] or (records and key not in records[index])
            (lacked if is_lacked else explicit).add(index)
    lacked -= explicit
    if lacked or batch.lacking:
        with_it = {names: names | {name} for names in set(lacking)}
        without_it = {names: names - {name} for names in with_it}
        batch.lacking = [
            (with_it if index in lacked else without_it)[each] for index, each in enumerate(lacking)
        ]
    batch.absent = [each for each in batch.absent if each != name]
