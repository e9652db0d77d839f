"""Frozen config dataclasses, to and from plain values. Pydantic checks types and ranges."""

import contextlib
import dataclasses
import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import pydantic

from bcn.core.errors import InputError

Config = TypeVar("Config")


def to_plain(config: Any) -> dict[str, Any]:
    return json.loads(json.dumps(dataclasses.asdict(config)))


def from_plain(config_class: type[Config], fields: Mapping[str, Any]) -> Config:
    try:
        return pydantic.TypeAdapter(config_class).validate_python(fields, extra="forbid")
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"]))
        if first["type"] == "value_error":
            raise InputError(str(first["ctx"]["error"])) from error
        if first["type"] == "missing":
            raise InputError(f"{name} is missing.") from error
        raise InputError(f"{name} cannot be {first['input']!r}. {first['msg']}.") from error


def flatten(fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested dicts as one, with keys such as "recipe.steps"."""
    flat = {}
    for name, value in fields.items():
        is_group = isinstance(value, Mapping)
        flat.update(flatten(value, f"{prefix}{name}.") if is_group else {prefix + name: value})
    return flat


def override(config: Config, changes: Mapping[str, Any], assignments: Iterable[str] = ()) -> Config:
    """`config` with some settings replaced.

    Args:
        changes: Values by dotted name. None means no change, as from a flag that was not given.
        assignments: Texts such as "recipe.steps=100", as given to `--set`.
    """
    fields = to_plain(config)
    known = flatten(fields)
    given = {name: value for name, value in changes.items() if value is not None}
    given |= map(_parse_assignment, assignments)
    if "recipe.epochs" in given:  # a preset's steps would overrule them
        given.setdefault("recipe.steps", None)
    for name, value in given.items():
        if name not in known:
            raise InputError(f"There is no setting {name!r}. There are: {', '.join(known)}.")
        *groups, leaf = name.split(".")
        place = fields
        for group in groups:
            place = place[group]
        place[leaf] = value
    return from_plain(type(config), fields)


def _parse_assignment(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, such as recipe.seed=1, not {text!r}.")
    with contextlib.suppress(ValueError):
        value = json.loads(value)
    return name.strip(), value
