"""Python's values as the text that SQL and the command line would give."""

import os
from collections.abc import Iterable, Mapping
from typing import TypeAlias

Path: TypeAlias = str | os.PathLike[str]
Location: TypeAlias = Path | Iterable[Path]
Value: TypeAlias = Path | bool | int | float | Mapping[str, str] | list[str] | None


def locations(location: Location) -> list[str]:
    several = [location] if isinstance(location, str | os.PathLike) else location
    if not isinstance(several, Iterable) or isinstance(several, Mapping):
        raise TypeError(f"a {type(location).__name__} is not a location, nor an Arrow stream")
    return [os.fspath(each) for each in several]


def options(given: Mapping[str, Value]) -> list[tuple[str, str]]:
    return [(name, _text(name, value)) for name, value in given.items() if value is not None]


def _text(name: str, value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping) and name == "rename":
        return ", ".join(f"{_quoted(old)}={_quoted(new)}" for old, new in value.items())
    if isinstance(value, Mapping) and name == "types":
        return ", ".join(f"{_quoted(column)} {kind}" for column, kind in value.items())
    if isinstance(value, list) and name in ("partition_by", "sort_by"):
        return ", ".join(map(_quoted, value) if name == "partition_by" else value)
    if isinstance(value, str | int | float):
        return str(value)
    raise TypeError(f'option "{name}" takes text, as in SQL, and not a {type(value).__name__}')


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
