"""An XML parser that fetches nothing, expands no entity of the document's, and drops none."""

from xml.parsers import expat

ESCAPING = "write < as &lt; and & as &amp;, or put it in <![CDATA[ ]]>"


class RefusedEntity(ValueError):
    """A document declares an entity, or uses one that it has not declared."""


def new_parser(encoding: str | None = None) -> expat.XMLParserType:
    """Return a parser that gives names as they are written. `encoding` overrules the document's own."""
    parser = expat.ParserCreate(encoding)
    parser.buffer_text = True
    parser.EntityDeclHandler, parser.SkippedEntityHandler = _refuse_declared, _refuse_undefined
    return parser


def _refuse_declared(*_about: object) -> None:
    raise RefusedEntity("its DOCTYPE declares an entity, and rowmill expands none")


def _refuse_undefined(*_about: object) -> None:
    """Expat would skip such an entity if the DOCTYPE names a DTD, which might declare it."""
    raise RefusedEntity(expat.errors.XML_ERROR_UNDEFINED_ENTITY)
