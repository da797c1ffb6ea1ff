"""How users' code reaches other descriptors, and their metadata."""

from typing import Any

from rowmill.descriptors.site import Site


def getRD(site: Site, srcId: str, **_how: Any) -> Any:
    return site.descriptor(srcId.removesuffix(".rd"))


def resolveCrossId(site: Site, id: str, forceType: Any = None, **_how: Any) -> Any:
    """`dir/q`, `dir/q#table` or `dir/q#table.column`."""
    descriptor, _, inner = id.partition("#")
    rd = getRD(site, descriptor)
    if not inner:
        return rd
    element, _, column = inner.partition(".")
    return rd.getById(element).getColumnByName(column) if column else rd.getById(element)


def getMetaText(ob: Any, key: str, default: Any = None, **_how: Any) -> Any:
    return ob.getMeta(key, default=default)
