"""Factors between VOUnit strings. The constants are DaCHS 2.7's, not astropy's, since rows depend on them."""

import math
import re
from functools import lru_cache

from rowmill.descriptors.library.signals import BadUnit, IncompatibleUnits

LIGHT_C = 299792458.0
PLANCK_H = 6.62607015e-34
BOLTZMANN_K = 1.380649e-23

Quantity = tuple[float, dict[str, float]]
"""A size, and the power of each unit in which it is measured."""

_PREFIXES = {"da": 1e1, "h": 1e2, "d": 1e-1, "c": 1e-2}
_PREFIXES |= {letter: float(f"1e{3 * step}") for step, letter in enumerate("kMGTPEZY", 1)}
_PREFIXES |= {letter: float(f"1e-{3 * step}") for step, letter in enumerate("munpfazy", 1)}

_OWN = "m s A K mol cd rad sr Hz N Pa J W C V S F Wb T H lm lx Ohm Jy R mag barn bit byte ct adu"
_PREFIXABLE: dict[str, tuple[float, str]] = {
    **{name: (1, name) for name in _OWN.split()},
    "g": (1e-3, "kg"),
    "u": (1.66053886e-27, "kg"),
    **dict.fromkeys(["a", "yr"], (31557600.0, "s")),
    **dict.fromkeys(["Angstrom", "angstrom"], (1e-10, "m")),
    "pc": (3.0857e16, "m"),
    "lyr": (9460730472580800.0, "m"),  # DaCHS 2.7 has a 3,600th of this
    "deg": (math.pi / 180, "rad"),
    "arcmin": (math.pi / 180 / 60, "rad"),
    "arcsec": (math.pi / 180 / 3600, "rad"),
    "erg": (1e-7, "J"),
    "eV": (1.6021766208e-19, "J"),
    "G": (1e-4, "T"),
    "B": (1, "byte"),
    "count": (1, "ct"),
}
_BARE: dict[str, tuple[float, str]] = {
    **{name: (1, name) for name in ["beam", "bin", "chan", "D", "ph", "pix", "Sun", "voxel"]},
    "min": (60, "s"),
    "h": (3600.0, "s"),
    "d": (86400, "s"),
    "mas": (math.pi / 180 / 3600 / 1000, "rad"),
    **dict.fromkeys(["AU", "au"], (149597870100.0, "m")),
    "solRad": (6.9559e8, "m"),
    "solMass": (1.989e30, "kg"),
    "solLum": (3.826e26, "W"),
    "Ry": (2.17989e-18, "J"),
    "photon": (1, "ph"),
    "pixel": (1, "pix"),
}
_UNITS = _PREFIXABLE | _BARE

_POWER = r"\*\*(?:([+-]?\d+)|\(([+-]?\d+(?:\.\d+)?)(?:/([1-9]\d*))?\))"
_SCALE = re.compile(rf"10{_POWER}|\d+(?:\.\d+)?(?:[eE][+-]?\d+)?")
_TERM = re.compile(rf"([A-Za-z]+|'[A-Za-z]+')(?:{_POWER})?")


@lru_cache(maxsize=1024)
def computeConversionFactor(unitStr1: str, unitStr2: str) -> float:
    """What to multiply a value in the first unit by, to have it in the second."""
    if unitStr1 == unitStr2:
        return 1
    (size, powers), (other_size, other_powers) = _Reader(unitStr1).whole(), _Reader(unitStr2).whole()
    if powers != other_powers:
        raise IncompatibleUnits(
            f"cannot convert {unitStr1} to {unitStr2}: they are not made of the same units"
        )
    return size / other_size


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = self._rest = text

    def whole(self) -> Quantity:
        scale = 1.0
        if match := self._match(_SCALE):
            scale = 10 ** _power(*match.groups()) if "*" in match[0] else float(match[0])
        size, powers = self._quotient()
        if self._rest:
            raise self._bad()
        return scale * size, {name: power for name, power in powers.items() if power}

    def _quotient(self) -> Quantity:
        size, powers = self._term()
        while (sign := 1 if self._take(".") else -1 if self._take("/") else 0) != 0:
            factor, more = self._term()
            size = size * factor if sign > 0 else size / factor
            for name, power in more.items():
                powers[name] = powers.get(name, 0) + sign * power
            if sign < 0:  # VOUnit ends here, since m/s.kg is ambiguous
                break
        return size, powers

    def _term(self) -> Quantity:
        if exponent := 1 if self._take("(") else 0.5 if self._take("sqrt(") else 0:
            size, powers = self._quotient()
            if not self._take(")"):
                raise self._bad()
        elif match := self._match(_TERM):
            size, name = self._unit(match[1])
            powers, exponent = {name: 1}, _power(*match.groups()[1:])
        else:
            raise self._bad()
        return size**exponent, {name: power * exponent for name, power in powers.items()}

    def _unit(self, word: str) -> tuple[float, str]:
        """A unit that is not known may still have a prefix, as VOUnit says."""
        if word in _UNITS:
            return _UNITS[word]
        splits = [(size, word[len(start) :]) for start, size in _PREFIXES.items() if word.startswith(start)]
        for size, rest in splits:
            if rest in _BARE:
                raise BadUnit(f"{rest} takes no prefix, so {self._text!r} is not a unit")
            if rest in _PREFIXABLE:
                return size * _PREFIXABLE[rest][0], _PREFIXABLE[rest][1]
        return next((split for split in splits if split[1]), (1, word.strip("'")))

    def _take(self, word: str) -> bool:
        before, self._rest = self._rest, self._rest.removeprefix(word)
        return len(self._rest) < len(before)

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._rest):
            self._rest = self._rest[match.end() :]
        return match

    def _bad(self) -> BadUnit:
        return BadUnit(f"not a unit such as km/s, m.s**-2 or 1e-3W/(m**2.Hz): {self._text!r}")


def _power(plain: str | None, numerator: str | None, denominator: str | None) -> float:
    return float(plain or numerator or 1) / float(denominator or 1)
