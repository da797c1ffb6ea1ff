"""A dataclass, a msgspec Struct or a pydantic model as the schema."""

import dataclasses
import enum
import io
import uuid
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal

import msgspec
import pydantic
import pytest
from pydantic import BaseModel, Field, create_model

import rowmill


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


@dataclasses.dataclass
class Data:
    id: int
    price: Decimal
    day: date | None
    size: Size = Size.SMALL
    note: str = ""
    level: Literal[1, 2] | None = 2
    tags: list[str] = dataclasses.field(default_factory=list)


class Struct(msgspec.Struct):
    id: int
    price: Decimal
    day: date | None
    size: Size = Size.SMALL
    note: str = ""
    level: Literal[1, 2] | None = 2
    tags: list[str] = []


class Model(BaseModel):
    id: int
    price: Decimal
    day: date | None
    size: Size = Size.SMALL
    note: str = ""
    level: Literal[1, 2] | None = 2
    tags: list[str] = []


def read(given, schema, **settings):
    if isinstance(given, str):
        given, settings = io.StringIO(given), {"format": "csv", **settings}
    result = rowmill.read(given, schema=schema, max_rejects="100%", **settings)
    return list(result), [(reject.line, reject.field) for reject in result.rejects]


@pytest.mark.parametrize("kind", [Data, Struct, Model, pydantic.dataclasses.dataclass(Data)])
def test_cells_get_the_types_and_defaults_of_a_class(kind):
    text = "ID,price,day,size,note\n1,0.10,2024-01-31,l,hi\n2,3,,,\n,3,,,\n4,3,,xl,\n5,x,,,\n"
    rest = {"level": 2, "tags": []}
    assert read(text, kind) == (
        [
            {"id": 1, "price": Decimal("0.1"), "day": date(2024, 1, 31), "size": "l", "note": "hi", **rest},
            {"id": 2, "price": 3, "day": None, "size": "s", "note": "", **rest},
        ],
        [(4, "id"), (5, "size"), (6, "price")],
    )
    with pytest.raises(rowmill.RowmillError, match="no column day"):
        read("id,price\n1,2\n", kind)


class Line(BaseModel):
    code: str = Field(alias="SKU no", pattern="[0-9]{2}")
    count: Annotated[int, Field(gt=0)] | None = 1
    name: str = "unnamed"


class Order(BaseModel):
    number: int = Field(alias="Order #", ge=1)
    total: Decimal = Field(Decimal("0.50"), max_digits=4, decimal_places=2)
    who: str | None = Field("nobody", max_length=6)
    lines: list[Line] = Field([], max_length=2)
    first: Line | None = None
    extra: Any = None
    _private: int = 0


@pytest.mark.parametrize(
    "record",
    [
        {},
        {"Order #": 0},
        {"who": None},
        {"who": ""},
        {"who": "too long"},
        {"total": "99.99"},
        {"total": "100"},
        {"total": "0.001"},
        {"extra": {"a": [1]}},
        {"extra": ""},
        {"first": {"SKU no": "a12b", "name": ""}},
        {"first": {"SKU no": "1"}},
        {"first": {}},
        {"lines": [{"SKU no": "12", "count": None}, {"SKU no": "34"}]},
        {"lines": [{"SKU no": "12", "count": 0}]},
        {"lines": [{"SKU no": "12"}] * 3},
        {"lines": [None]},
    ],
    ids=str,
)
def test_a_record_gets_pydantics_own_answer(record):
    records, expected = [{"Order #": 7} | record, {"Order #": 8}], []
    for each in records:
        try:
            expected.append(Order.model_validate(each).model_dump())
        except pydantic.ValidationError:
            continue
    assert read(records, Order)[0] == expected


def test_a_structs_names_and_constraints_hold():
    class Row(msgspec.Struct, forbid_unknown_fields=True):
        size: Annotated[float, msgspec.Meta(le=2)] = msgspec.field(name="Size (m)")

    assert read("Size (m)\n1.5\n3\n", Row) == ([{"size": 1.5}], [(3, "size")])
    assert read("size\n1\n", Row) == ([{"size": 1}], [])
    assert read("Size (m),size\n1,2\n1,1\n", Row) == ([{"size": 1}], [(2, "size")])
    with pytest.raises(rowmill.RowmillError, match="outside the schema"):
        read("Size (m),other\n1,2\n", Row)


def test_a_dict_in_annotated_adds_properties_and_defaults_ignore_their_spelling():
    @dataclasses.dataclass
    class Row:
        id: Annotated[int, {"constraints": {"unique": True}}]
        price: Annotated[Decimal, {"scale": 2, "decimalChar": ",", "groupChar": "."}] = Decimal("1.50")
        day: Annotated[date, {"format": "%d/%m/%Y"}] = date(2020, 1, 2)

    assert read("id;price;day\n1;1.000,5;03/04/2024\n2;;\n2;;\n", Row) == (
        [
            {"id": 1, "price": Decimal("1000.50"), "day": date(2024, 4, 3)},
            {"id": 2, "price": Decimal("1.50"), "day": date(2020, 1, 2)},
        ],
        [(4, "id")],
    )


class Validated(BaseModel):
    a: int

    @pydantic.field_validator("a")
    @classmethod
    def is_even(cls, value): ...


class Hooked(BaseModel):
    a: int

    def model_post_init(self, context): ...


@dataclasses.dataclass
class Initialised:
    a: int

    def __post_init__(self): ...


@dataclasses.dataclass
class Tree:
    children: "list[Tree]"


def model(annotation, default=..., **config):
    return create_model("Row", a=(annotation, default), __config__=config)


@pytest.mark.parametrize(
    ("kind", "named"),
    [
        (Validated, "is_even"),
        (model(list[Validated]), "is_even"),
        (Hooked, "model_post_init"),
        (Initialised, "__post_init__"),
        (Tree, "inside itself"),
        (dict, "not a dataclass"),
        (model(Annotated[int, pydantic.AfterValidator(abs)]), "AfterValidator"),
        (model(int | str), "union"),
        (model(set[int]), "set"),
        (model(dict[str, int]), "dict"),
        (model(pydantic.HttpUrl), "HttpUrl"),
        (model(pydantic.StrictInt), "strict"),
        (model(pydantic.FiniteFloat), "allow_inf_nan"),
        (model(pydantic.constr(to_lower=True)), "to_lower"),
        (model(pydantic.conint(multiple_of=2)), "multiple_of"),
        (model(str, str_strip_whitespace=True), "str_strip_whitespace"),
        (model(uuid.UUID, Field(default_factory=uuid.uuid4)), "uuid4"),
        (model(int, Field(validation_alias=pydantic.AliasPath("x", 0))), "AliasPath"),
        (model(int, "many"), "default"),
        (msgspec.defstruct("Row", [("a", Annotated[datetime, msgspec.Meta(tz=True)])]), "tz"),
        (msgspec.defstruct("Row", [("a", int)], tag=True), "tag"),
    ],
)
def test_what_a_schema_cannot_honour_is_refused_by_name(kind, named):
    with pytest.raises(rowmill.UsageError, match=named):
        rowmill.validate(kind)
