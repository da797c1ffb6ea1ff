"""The attributes and children that each element may have, so that a misspelt one is not passed over."""

from collections.abc import Iterable

from rowmill.descriptors.document import Node
from rowmill.model.errors import suggestion

PUBLICATION = {"service", "outputTable", "condDesc", "metaMaker", "regSuite", "coverage", "resRec"}
PUBLICATION |= {"publish", "register", "stc", "dm", "group", "index"}
TEMPLATES = ("STREAM", "NXSTREAM", "FEED", "LFEED", "LOOP")
PROCEDURES = ("procDef", "apply", "rowfilter", "sourceFields", "iterator", "pargetter", "job")
TRIGGERS = ("keyPresent", "keyMissing", "keyNull", "keyIs", "and", "not")
COMMON_TO_GRAMMARS = frozenset(["enc", "id", "ignoreOn", "original", "property", "rowfilter", "sourceFields"])

_FIELD = """
    description displayHint fixup hidden meta name note original property required stc stcUtype tablehead type
    ucd unit utype values verbLevel xtype
"""
_MAP = "dest key name nullExcs nullExpr source src"
_MAKER = "apply idmaps ignoreOn map original simplemaps var"
_KNOWN = {
    "resource": """
        allProfiles data execute macDef meta mixinDef procDef property readProfiles require resdir rowmaker
        schema script table unsupported
    """,
    "table": """
        adql allProfiles column dupePolicy forceUnique foreignKey meta mixin namePath nrows onDisk original
        param primary property readProfiles script system temporary viewStatement
    """,
    "column": _FIELD,
    "param": _FIELD,
    "values": """
        caseless default fillFactor fromdb max median min multiOk nullLiteral option original percentile03
        percentile97
    """,
    "foreignKey": "dest inTable metaOnly source",
    "data": """
        auto make meta original param property recreateAfter remakeOnDataChange rowmaker sources table
        updating
    """,
    "make": "parmaker role rowSource rowmaker script table",
    "rowmaker": _MAKER,
    "parmaker": _MAKER,
    "map": _MAP,
    "var": _MAP,
    "setup": "code imports original par",
    "par": "alias description key late name optional",
    "bind": "alias description key late name",
    "script": "lang name notify original type",
    "execute": "at debug every job on property title",
    "mixinDef": """
        EDIT PRUNE doc events feeds lateEvents mixinPar open processEarly processLate reexpand source
    """,
    "ignoreOn": f"bail name {' '.join(TRIGGERS)}",
    **dict.fromkeys(["and", "not"], f"name {' '.join(TRIGGERS)}"),
    **dict.fromkeys(["keyPresent", "keyMissing", "keyNull"], "key name"),
    "keyIs": "key name type value",
    **dict.fromkeys(PROCEDURES, "bind code deprecated doc name original procDef setup type"),
}


def is_publication(node: Node) -> bool:
    """Whether an element only serves publication, and so has no effect on rows."""
    return node.tag in PUBLICATION or node.tag.endswith("Core")


def is_grammar(node: Node) -> bool:
    return node.tag.endswith("Grammar")


def knows(node: Node) -> bool:
    """Whether a node is a known element with parts, and not an attribute written as an element."""
    return node.tag in _KNOWN and bool(node.attrs or node.children)


def check(node: Node, known: Iterable[str] | None = None) -> None:
    """Raises if the element is broken, or has a part that is broken or not known. It looks no deeper."""
    if node.broken:
        raise node.broken
    names = {"id", *(_KNOWN[node.tag].split() if known is None else known)}
    for name in node.attrs.keys() - names:
        raise node.error(f"<{node.tag}> has no attribute {name}: {suggestion(name, names)}")
    for child in node.children:
        if child.tag in TEMPLATES and child.broken:
            raise child.broken
        fits = child.tag in names or is_publication(child) or (node.tag == "data" and is_grammar(child))
        if not fits:
            raise child.error(f"<{node.tag}> cannot hold <{child.tag}>: {suggestion(child.tag, names)}")


def key_of(node: Node) -> str:
    """The key of a map, a var, a par or a bind, under any of its spellings."""
    return (node.get("dest") or node.get("name") or node.need("key")).strip()
