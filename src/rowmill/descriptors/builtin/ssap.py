"""A spectrum's columns, from what a descriptor binds; and the view that gathers them from another table."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from rowmill.descriptors.document import NULL
from rowmill.descriptors.library.angles import DEG
from rowmill.descriptors.library.shapes import SCircle, SPoint
from rowmill.descriptors.library.times import toMJD
from rowmill.model.errors import suggestion

if TYPE_CHECKING:
    from rowmill.descriptors.descriptor import Descriptor
    from rowmill.descriptors.tables import Column, TableDef

FROM_DESCRIPTOR = "Take from RD"

_COPIED = """
    dstitle creatorDID pubDID cdate pdate bandpass cversion targname targclass redshift snr aperture timeExt
    specstart specend length
"""
_MIXC_COPIED = "dstype publisher collection instrument datasource creationType reference fluxCalib specCalib"
_MIXC_UNSTORED = "creator binSize fluxStatError fluxSysError spectStatError spectSysError"
_META = {"publisher": "publisher", "instrument": "instrument", "reference": "source"}
_VIEW_OPTIONS = {"sourcetable", "copiedcolumns", "materialize", "customcode", "whereclause"}
_CAST = ("text", "unicode", "real", "double precision", "integer", "bigint")


class Spectra:
    """DaCHS never stores some parameters. The rows stay the same here, with one warning for each."""

    def __init__(self, rd: Descriptor) -> None:
        self._meta = {name: rd.getMeta(key) for name, key in _META.items()}
        self._warned: set[str] = set()

    def described(self, pars: Mapping[str, Any]) -> dict[str, Any]:
        found = {f"ssa_{name}": pars[name] for name in _COPIED.split()}
        found["ssa_dateObs"] = toMJD(pars["dateObs"])
        found |= located(pars["alpha"], pars["delta"], pars["aperture"] or None)
        if _given(pars["specstart"], pars["specend"]):
            start, end = float(pars["specstart"]), float(pars["specend"])
            return found | {"ssa_specmid": (start + end) / 2, "ssa_specext": end - start}
        self._warn("setMeta", "specmid specext", pars)
        return found

    def mixed(self, pars: Mapping[str, Any]) -> dict[str, Any]:
        self._warn("setMixcMeta", _MIXC_UNSTORED, pars)
        own = {name: text for name, text in self._meta.items() if pars[name] == FROM_DESCRIPTOR}
        found = {f"ssa_{name.lower()}": own.get(name, pars[name]) for name in _MIXC_COPIED.split()}
        resolution = pars["binSize" if pars["specres"] is None else "specres"]
        return found | {"ssa_binsize": pars["binSize"], "ssa_specres": resolution}

    def _warn(self, proc: str, names: str, pars: Mapping[str, Any]) -> None:
        for name in names.split():
            if pars[name] not in (None, FROM_DESCRIPTOR) and name not in self._warned:
                self._warned.add(name)
                logging.getLogger("rowmill.descriptors").warning(
                    f"as in DaCHS, //ssap#{proc} does not put {name} in ssa_{name}: set that with a <var>"
                )


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def located(ra: Any, dec: Any, radius: Any) -> dict[str, Any]:
    """The region is a hexagon. All are in degrees."""
    point = SPoint.fromDegrees(float(ra), float(dec)) if _given(ra, dec) else None
    region = SCircle(point, float(radius) * DEG).asPoly(6) if point and _given(radius) else None
    return {"ssa_location": point, "ssa_region": region}


def _given(*values: Any) -> bool:
    return all(value is not None and value != "" for value in values)


def axes(rd: Descriptor, spectrum: str) -> Iterator[dict[str, str]]:
    """The two columns of one spectrum, with the units that its collection declares."""
    pars = _parameters(rd, spectrum)
    collection = _table(rd, pars["ssaTable"])
    in_view = _view_defaults(rd) | {name: sql for name, sql in collection.mixin_pars.items() if sql != NULL}
    for axis in ("spectral", "flux"):
        found = {"axis": axis, "utype": f"spec:Spectrum.Data.{axis.title()}Axis.Value"}
        for what, override in (("unit", "UnitOverride"), ("ucd", "UCDOverride")):
            name = f"ssa_{axis}{what}"
            param = collection.named_params.get(name)
            declared = param.value if param else in_view.get(name, "").strip("'")
            found[what] = pars.get(axis + override) or declared or ""
        yield found


def fields(rd: Descriptor, spectrum: str) -> Iterator[dict[str, str]]:
    name = _parameters(rd, spectrum)["ssaTable"]
    collection = _table(rd, name)
    return ({"field": f"{name}.{each.name}"} for each in collection.columns + collection.params)


def view_columns(rd: Descriptor, view: str) -> Iterator[dict[str, str]]:
    """References to the columns that the view has besides the standard's, or in place of them."""
    pars, copied = _view(rd, view)
    if "ssa_region" in pars:
        yield {"column": "//ssap#instance.ssa_region"}
    for name in copied:
        yield {"column": f"{pars['sourcetable']}.{name}"}


def view_query(rd: Descriptor, view: str) -> str:
    """A copied column comes first, then the mixin's parameter of that name, which is SQL, then a default."""
    pars, copied = _view(rd, view)
    chosen = _view_defaults(rd) | pars | {name: column.sql_name for name, column in copied.items()}
    start, end = (f"({chosen.get(name, 'NULL')})" for name in ("ssa_specstart", "ssa_specend"))
    if "(NULL)" not in (start, end):
        chosen = {"ssa_specmid": f"({start} + {end}) / 2.0", "ssa_specext": f"{end} - {start}"} | chosen
    standard: dict[str, Column] = dict(rd.site.descriptor("//ssap").getById("instance").named_columns)
    for name in pars.keys() - standard.keys() - _VIEW_OPTIONS:
        raise ValueError(f"//ssap#view has no {name}: {suggestion(name, [*standard, *_VIEW_OPTIONS])}")
    if "ssa_region" not in pars:
        del standard["ssa_region"]
    selected = []
    for name, column in (standard | copied).items():
        value = chosen.get(name, "NULL")
        if name not in copied and column.type in _CAST:
            value = f"CAST({value} AS {column.kind.sql})"
        selected.append(f"{value} AS {column.sql_name}")
    source = _table(rd, pars["sourcetable"]).getQName()
    more, condition = pars.get("customcode", ""), pars.get("whereclause", "")
    return f"SELECT {', '.join(selected)} {more} FROM {source} {condition}"


def _view(rd: Descriptor, view: str) -> tuple[dict[str, str], dict[str, Column]]:
    """The mixin's parameters, and the columns to copy."""
    pars = _parameters(rd, view)
    patterns = [each.strip() for each in pars.get("copiedcolumns", "").split(",")]
    source = _table(rd, pars["sourcetable"])
    return pars, {each.name: each for each in source if any(fnmatchcase(each.name, p) for p in patterns)}


def _parameters(rd: Descriptor, table: str) -> dict[str, str]:
    """The parameters of the mixin being applied. The table is still being read, so it has no `TableDef`."""
    use = rd.find(table, rd.node.place).all("mixin")[-1]
    return {name: text for name in use.attrs if (text := use.get(name))}


def _table(rd: Descriptor, reference: str) -> TableDef:
    table: TableDef = rd.table(rd.find(reference, rd.node.place))
    return table


def _view_defaults(rd: Descriptor) -> dict[str, str]:
    texts = {
        "ssa_pdate": rd.expand(r"\today"),
        "ssa_model": "Spectrum-1.0",
        "ssa_csysName": "ICRS",
        "ssa_spectralucd": "em.wl;obs.atmos",
        "ssa_fluxucd": "phot.flux.density;em.wl",
        "ssa_dstype": "spectrum",
        "ssa_datasource": "unknown",
        "ssa_creationtype": "unknown",
    } | {f"ssa_{name}": rd.getMeta(key) for name, key in _META.items()}
    return (
        {name: _literal(text) for name, text in texts.items() if text}
        | {name: name for name in ("accref", "owner", "embargo", "mime", "accsize")}
        | {"ssa_pubDID": f"{_literal(f'ivo://{rd.site.authority}/~?')} || accref"}
    )


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
