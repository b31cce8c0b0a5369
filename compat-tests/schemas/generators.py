"""Random schemas in each format, small changes to them, and values that they may allow."""

import copy
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto

NAMES = "a", "b", "c", "d"


def places(value: Any) -> Iterator[tuple[Any, Any]]:
    """Each list or object within `value`, with each of its keys."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


class Avro:
    """Two runs from one seed make the same choices, except where `change` lets them differ."""

    DEFAULTS: dict[str, Any] = {  # noqa: RUF012
        "null": None,
        "boolean": True,
        "int": 1,
        "long": 1,
        "float": 1.5,
        "double": 1.5,
        "bytes": "x",
        "string": "x",
    }

    def __init__(self, seed: int, change: float):
        self._seed, self._change, self._defined = seed, change, list[str]()

    def _random(self, place: str) -> Random:
        differs = Random(f"{self._seed} {place} differs").random() < self._change
        return Random(f"{self._seed} {place} {differs}")

    def schema(self, place: str = "", depth: int = 0, in_union: bool = False) -> Any:
        kinds = ["primitive"] * (1 + 2 * depth) + ["enum", "fixed", "known"]
        if depth < 3:
            kinds += ["record", "record", "array", "map"] + ["union"] * 2 * (not in_union)
        kind = self._random(place).choice(kinds) if depth else "record"
        detail = self._random(place + " detail")
        if kind == "known":
            return detail.choice(self._defined)
        if kind == "primitive":
            return detail.choice(list(self.DEFAULTS))
        if kind in ("array", "map"):
            inner = "items" if kind == "array" else "values"
            return {"type": kind, inner: self.schema(place + "_", depth + 1)}
        if kind == "union":
            return self._union(place, depth, detail.randint(1, 4))
        named = {"type": kind} | self._name(place)
        if kind == "fixed":
            return named | {"size": detail.randint(1, 2)}
        if kind == "enum":
            symbols = detail.sample(NAMES, detail.randint(1, 4))
            return (
                named
                | {"symbols": symbols}
                | ({"default": symbols[0]} if detail.random() < 0.3 else {})
            )
        names = [it for it in NAMES if self._random(f"{place} has {it}").random() < 0.6]
        return named | {"fields": [self._field(place + it, it, depth) for it in names]}

    def _name(self, place: str) -> dict[str, Any]:
        random = self._random(place + " name")
        name = f"{random.choice(['x', 'x', 'y'])}.{random.choice('TTTU')}{place}"
        self._defined.append(name)
        aliases = [f"{random.choice('xy')}.{random.choice('TU')}{place}"]
        return {"name": name} | ({"aliases": aliases} if random.random() < 0.5 else {})

    def _union(self, place: str, depth: int, count: int) -> list[Any]:
        branches: dict[str, Any] = {}
        for number in range(count):
            defined = list(self._defined)
            branch = self.schema(f"{place}{number}", depth + 1, in_union=True)
            key = branch if isinstance(branch, str) else branch.get("name", branch["type"])
            if branches.setdefault(key, branch) is not branch:
                self._defined = defined
        return list(branches.values())

    def _field(self, place: str, name: str, depth: int) -> dict[str, Any]:
        random = self._random(place + " field")
        field = {
            "name": random.choice([name] * 4 + [name.upper()]),
            "type": self.schema(place, depth + 1),
        }
        if random.random() < 0.3:
            field["aliases"] = [field["name"].swapcase()]
        first = field["type"][0] if isinstance(field["type"], list) else field["type"]
        if random.random() < 0.7 and isinstance(first, str) and first in self.DEFAULTS:
            field["default"] = self.DEFAULTS[first]
        return field


SCALARS = None, True, False, -1, 0, 1, 2, 3, 4, 0.5, 2.5, "", "a", "ab", "b", "xyz"
TYPES = "null", "boolean", "integer", "number", "string", "array", "object"


def json_value(random: Random, depth: int = 0) -> Any:
    kind = random.random()
    if depth >= 3 or kind < 0.3 + 0.25 * depth:
        return random.choice(SCALARS)
    if kind < 0.45 + 0.2 * depth:
        return [json_value(random, depth + 1) for _ in range(random.randint(0, 3))]
    names = random.sample([*NAMES, "xa"], random.randint(0, 3))
    return {name: json_value(random, depth + 1) for name in names}


def json_keywords(random: Random, depth: int) -> dict[str, Any]:
    """One keyword with a value, or a few that go together."""

    def inner() -> Any:
        return json_schema(random, depth + 1)

    def some(items: Any) -> list[Any]:
        return list(random.sample(items, random.randint(1, 2)))

    plain: list[Callable[[], dict[str, Any]]] = [
        lambda: {"type": random.choice(TYPES)},
        lambda: {"type": some(TYPES)},
        lambda: {"enum": some(SCALARS[5:])},
        lambda: {"const": random.choice(SCALARS)},
        lambda: {random.choice(["minimum", "maximum"]): random.choice([0, 1, 2.5])},
        lambda: {
            random.choice(["exclusiveMinimum", "exclusiveMaximum"]): random.choice([0, 1, 2.5])
        },
        lambda: {"multipleOf": random.choice([0.5, 1, 2, 4])},
        lambda: {
            random.choice(["min", "max"])
            + random.choice(["Length", "Items", "Properties"]): random.randint(0, 2)
        },
        lambda: {"pattern": random.choice(["^a", "b"])},
        lambda: {"required": some(NAMES)},
        lambda: {"uniqueItems": True},
        lambda: {"additionalProperties": False},
        lambda: {"dependencies": {random.choice(NAMES): some(NAMES)}},
    ]
    nested: list[Callable[[], dict[str, Any]]] = [
        *[lambda: {"properties": {name: inner() for name in some(NAMES)}}] * 6,
        lambda: {"properties": {random.choice(NAMES): {"$ref": "#"}}},
        lambda: {"patternProperties": {random.choice(["^x", "a"]): inner()}},
        lambda: {random.choice(["additionalProperties", "items", "not", "propertyNames"]): inner()},
        lambda: {"contains": inner()},
        lambda: {
            "items": [inner() for _ in range(random.randint(1, 2))],
            "additionalItems": inner(),
        },
        *[lambda: {random.choice(["anyOf", "oneOf", "allOf"]): [inner(), inner()]}] * 3,
        lambda: {"if": inner(), random.choice(["then", "else"]): inner()},
        lambda: {"dependencies": {random.choice(NAMES): inner()}},
    ]
    return dict(random.choice(plain + (nested if depth < 2 else []))())


def json_schema(random: Random, depth: int = 0) -> dict[str, Any]:
    schema: dict[str, Any] = {}
    for _ in range(random.randint(1, 3)):
        schema |= json_keywords(random, depth)
    return schema


def changed_json_schema(random: Random, schema: dict[str, Any]) -> dict[str, Any]:
    changed = copy.deepcopy(schema)
    maps_of_names = "properties", "patternProperties", "dependencies"
    within = [
        at[key]
        for at, key in places(changed)
        if isinstance(at[key], dict) and key not in maps_of_names
    ]
    target = random.choice([changed, *(it for it in within if "$ref" not in it)])
    if target and random.random() < 0.6:
        del target[random.choice(list(target))]
    if random.random() < 0.6:
        target |= json_keywords(random, 1)
    return changed


PROTO_TYPES = [it for it in Field.Type.values() if it != Field.TYPE_GROUP]
# Types that share a wire type, and so are the likeliest to be taken for each other.
VARINTS = Field.TYPE_INT32, Field.TYPE_INT64, Field.TYPE_UINT64, Field.TYPE_BOOL, Field.TYPE_SINT32


def proto_file(seed: int, change: float) -> FileDescriptorProto:
    """The messages M and N, in proto2. `change` is as for `Avro`."""

    def at(place: str) -> Random:
        return Random(f"{seed} {place} {Random(f'{seed} {place} differs').random() < change}")

    file = FileDescriptorProto(name="file.proto", package="p")
    enum = file.enum_type.add(name="E")
    for number in range(2):
        enum.value.add(name=f"V{number}", number=number)
    for name in "MN":
        message = file.message_type.add(name=name)
        fields = []
        for number in (it for it in range(1, 5) if at(f"{name} has {it}").random() < 0.7):
            kind = at(f"{name} type {number}").choice([*PROTO_TYPES, *VARINTS * 2])
            field = Field(
                name=f"{at(f'{name} name {number}').choice('fg')}{number}", number=number, type=kind
            )
            if kind in (Field.TYPE_MESSAGE, Field.TYPE_ENUM):
                field.type_name = (
                    ".p.E"
                    if kind == Field.TYPE_ENUM
                    else ".p." + at(f"{name} to {number}").choice("MN")
                )
            shape = at(f"{name} shape {number}").choice(
                ["optional"] * 3 + ["one", "one", "two", "repeated", "required"]
            )
            is_repeated, is_required = (
                shape == "repeated",
                shape == "required" and kind != Field.TYPE_MESSAGE,
            )
            field.label = (
                Field.LABEL_REPEATED
                if is_repeated
                else Field.LABEL_REQUIRED
                if is_required
                else Field.LABEL_OPTIONAL
            )
            if is_repeated and kind not in (
                Field.TYPE_MESSAGE,
                Field.TYPE_STRING,
                Field.TYPE_BYTES,
            ):
                field.options.packed = True
            fields.append((shape if shape in ("one", "two") else "", field))
        oneofs = sorted({oneof for oneof, _ in fields if oneof})
        for oneof in oneofs:
            message.oneof_decl.add(name=oneof)
        for oneof, field in sorted(fields, key=lambda it: it[0]):
            if oneof:
                field.oneof_index = oneofs.index(oneof)
            message.field.append(field)
    return file


def fill_message(random: Random, message: Any, depth: int = 0) -> None:
    """Numbers are 1 and texts are ASCII, which each type that may replace another can hold."""
    for field in random.sample(list(message.DESCRIPTOR.fields), len(message.DESCRIPTOR.fields)):
        is_message = field.type == Field.TYPE_MESSAGE
        if not field.is_required and (random.random() < 0.2 or (is_message and depth >= 2)):
            continue
        value = {Field.TYPE_STRING: "x", Field.TYPE_BYTES: b"x", Field.TYPE_BOOL: True}.get(
            field.type, 1
        )
        if is_message:
            inner = getattr(message, field.name)
            inner = inner.add() if field.is_repeated else inner
            inner.SetInParent()
            fill_message(random, inner, depth + 1)
        elif field.is_repeated:
            getattr(message, field.name).append(value)
        else:
            setattr(message, field.name, value)
