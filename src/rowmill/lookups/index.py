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
        self._ignore_case = ignore_case
        given = frames.as_text(keys)
        texts = given.str.to_lowercase() if ignore_case else given
        if ignore_case and len(twice := given.filter(texts.is_duplicated()).sort()):
            alike = twice.filter(twice.str.to_lowercase() == twice[0].lower())
            raise RowmillError(
                Message("{}: with ignore-case, the keys {} and {} are one", Public(label), alike[0], alike[1])
            )
        # Sorted once; a join would build a hash table for every batch.
        # The keys are distinct, so some seed gives each its own hash.
        self._seed = next(seed for seed in range(100) if texts.hash(seed).n_unique() == len(texts))
        self._texts, hashes = texts, texts.hash(self._seed)
        self._order, self._hashes = hashes.arg_sort(), hashes.sort()
        self._networks: dict[str, int] = {}
        positions = given.str.contains(MAYBE_NETWORK).arg_true()
        for position, key in zip(positions, given.gather(positions), strict=True):
            if (code := network_of(key)) and (first := self._networks.setdefault(code, position)) != position:
                raise RowmillError(
                    Message("{}: the keys {} and {} are one network", Public(label), given[first], key)
                )
        sizes = {tuple(map(int, code.split("/")[:2])) for code in self._networks}
        self._prefixes = {
            version: sorted((size for v, size in sizes if v == version), reverse=True) for version in (4, 6)
        }

    def find(self, texts: pl.Series) -> pl.Series:
        """Each key's index in the table; null for a miss, as for what is not of the keys' type."""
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

    def _exactly(self, texts: pl.Series) -> pl.Series:
        if self._texts.is_empty():
            return pl.Series(dtype=pl.UInt32).clear(len(texts))
        nearest = self._hashes.search_sorted(texts.hash(self._seed)).clip(0, len(self._hashes) - 1)
        positions = self._order.gather(nearest)
        return pl.select(pl.when(self._texts.gather(positions) == texts).then(positions)).to_series()

    def _in_network(self, text: str) -> int | None:
        if (address := address_of(text)) is not None:
            for prefix in self._prefixes[address.version]:
                if (position := self._networks.get(network_code(address, prefix))) is not None:
                    return position
        return None
