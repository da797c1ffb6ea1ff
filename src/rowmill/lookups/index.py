"""Finds keys among a lookup's: exactly, in any letter case, or by the narrowest network."""

import polars as pl

from rowmill.lookups.columns import read_column
from rowmill.lookups.local import MAYBE_NETWORK
from rowmill.lookups.model import address_of, network_code, network_of
from rowmill.model import frames
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message, Public

_RESPELT = r"^\s|\s$|(?i:ffff:)"


class KeyIndex:
    def __init__(self, label: str, keys: pl.Series, kind: str, ignore_case: bool) -> None:
        self._kind = kind
        self._is_integer = keys.dtype.is_integer()
        given = keys if self._is_integer else frames.as_text(keys)
        self._ignore_case = ignore_case and not self._is_integer
        self._keys = spelt = given.str.to_lowercase() if self._ignore_case else given
        if self._ignore_case and len(twice := given.filter(spelt.is_duplicated()).sort()):
            alike = twice.filter(twice.str.to_lowercase() == twice[0].lower())
            raise RowmillError(
                Message("{}: with ignore-case, the keys {} and {} are one", Public(label), alike[0], alike[1])
            )
        # Sorted once; a join would build a hash table for every batch.
        # The keys are distinct, so some seed gives each its own hash.
        for self._seed in range(100):
            codes = self._codes_of(spelt)
            self._order = codes.arg_sort()
            self._codes = codes.gather(self._order).set_sorted()
            if self._codes.n_unique() == len(codes):
                break
        self._networks: dict[str, int] = {}
        positions = [] if self._is_integer else given.str.contains(MAYBE_NETWORK).arg_true().to_list()
        for position, key in zip(positions, given.gather(positions), strict=True):
            if (code := network_of(key)) and (first := self._networks.setdefault(code, position)) != position:
                raise RowmillError(
                    Message("{}: the keys {} and {} are one network", Public(label), given[first], key)
                )
        sizes = {tuple(map(int, code.split("/")[:2])) for code in self._networks}
        self._prefixes = {
            version: sorted((size for v, size in sizes if v == version), reverse=True) for version in (4, 6)
        }

    def find(self, keys: pl.Series) -> pl.Series:
        """Each key's index in the table; null for a miss, as for what is not of the keys' type."""
        if self._is_integer and keys.dtype == self._keys.dtype:
            return self._exactly(keys)
        texts = frames.as_text(keys)
        if self._is_integer:
            return self._exactly(read_column("", self._kind, texts)[0])
        if self._kind not in ("str", "ip4"):
            texts = frames.as_text(read_column("", self._kind, texts)[0])
        spelt = texts.str.to_lowercase() if self._ignore_case else texts
        positions = self._exactly(spelt)
        if positions.null_count():
            missed = texts.filter(positions.is_null())
            missed = missed if self._networks else missed.filter(missed.str.contains(_RESPELT))
            missed = missed.unique().drop_nulls()
            found = {text: self._in_network(text) for text in missed}
            # An address that is a key but for its spelling is narrower than any network.
            odd = missed.filter(missed.str.contains(_RESPELT))
            plain = pl.Series([(each := address_of(text)) and str(each) for text in odd], dtype=pl.String)
            found |= {
                text: position
                for text, position in zip(odd, self._exactly(plain), strict=True)
                if position is not None
            }
            if found:
                positions = positions.fill_null(
                    texts.replace_strict(found, default=None, return_dtype=pl.UInt32)
                )
        return positions

    def _codes_of(self, keys: pl.Series) -> pl.Series:
        return keys if self._is_integer else keys.hash(self._seed)

    def _exactly(self, keys: pl.Series) -> pl.Series:
        if self._keys.is_empty():
            return pl.Series(dtype=pl.UInt32).clear(len(keys))
        nearest = self._codes.search_sorted(self._codes_of(keys)).clip(0, len(self._codes) - 1)
        positions = self._order.gather(nearest)
        return pl.select(pl.when(self._keys.gather(positions) == keys).then(positions)).to_series()

    def _in_network(self, text: str) -> int | None:
        if (address := address_of(text)) is not None:
            for prefix in self._prefixes[address.version]:
                if (position := self._networks.get(network_code(address, prefix))) is not None:
                    return position
        return None
