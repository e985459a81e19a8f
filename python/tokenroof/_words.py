"""Turns a call's arguments into a command's."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

Source: TypeAlias = str | os.PathLike[str]
Value: TypeAlias = Source | int | float
Option: TypeAlias = Value | Sequence[Value] | Mapping[str, Value | Sequence[Value]] | None


def text(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return os.path.expanduser(value) if isinstance(value, os.PathLike) else str(value)


def each(value: Value | Iterable[Value]) -> list[str]:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [text(item) for item in value]
    return [text(value)]


def operand(source: Source) -> str:
    """A file's name never passes for a flag, or for standard input."""
    name = os.path.expanduser(source)
    return os.path.join(os.curdir, name) if name.startswith("-") else name


def words(operands: Iterable[Source], options: Mapping[str, Option]) -> list[str]:
    found = [operand(source) for source in operands]
    for name, value in options.items():
        # `from` and `try` are keywords, so they are written with an underscore at the end.
        flag = "--" + name.removesuffix("_").replace("_", "-")
        if isinstance(value, bool) or value is None:
            found += [flag] if value else []
        elif isinstance(value, Mapping):
            found += [f"{flag}={key}={','.join(each(values))}" for key, values in value.items()]
        else:
            found += [f"{flag}={item}" for item in each(value)]
    return found
