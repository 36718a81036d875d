"""Gives a decoded plan or evidence its type, so that the report needs to know no check."""

from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct

_TYPES: dict[tuple[str, object], type[Struct]] = {}


def register(part: Literal["plan", "evidence"], *types: Any) -> None:
    """Each type is known by its tag, which JSON holds as `kind`."""
    for one in types:
        tag = one.__struct_config__.tag
        if tag is None or _TYPES.setdefault((part, tag), one) is not one:
            raise TypeError(f"{one.__name__} needs a tag that no other {part} has")


def convert(part: Literal["plan", "evidence"], value: Any) -> Any:
    """What is of no known kind stays as it is. Raises `ValidationError` if it does not fit."""
    known = isinstance(value, dict) and _TYPES.get((part, str(value.get("kind"))))
    return msgspec.convert(value, known) if known else value


def typed(part: Literal["plan", "evidence"], value: Any) -> Any:
    """What a newer release wrote may not fit. It too stays as it is."""
    with suppress(msgspec.ValidationError):
        return convert(part, value)
    return value
