"""The types of the settings that may name the user's own code and data."""

import functools
import math
import os
import types
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import ConfigDict, PlainValidator, model_validator

from phy_fl.config.errors import InputError, unknown
from phy_fl.own.arrays import supply_arrays
from phy_fl.own.supplied import supply
from phy_fl.settings.base import Section

ALGORITHMS = ("admm", "gradient", "lazy", "delta", "local")
LINKS = ("analog", "digital", "ideal")

CODE = (".py", ".pkl")
_MOST_VALUES = 10_000


def is_own(part: str) -> bool:
    """Whether an algorithm or a link is the user's."""
    return part not in ALGORITHMS and part not in LINKS


def supplied_by_user(run: Any) -> list[str]:
    """The run's own algorithm, link, environment, model and data."""
    named = (run.algorithm, run.link, run.task.environment, run.task.model, run.task.data)
    return [value for value in named if value is not None and is_own(value)]


def _part(role: str, names: tuple[str, ...], value: Any) -> str:
    if isinstance(value, str) and not {".", ":"} & set(value):
        if (name := value.strip().lower()) not in names:
            raise InputError(f"{unknown(role, value, names)} For your own, write FILE.py:CLASS.")
        return name
    return _code(CODE, value)


def _code(suffixes: tuple[str, ...], value: Any) -> str:
    if isinstance(value, types.ModuleType):
        value = getattr(value, "parallel_env", value)
    if not (callable(value) or isinstance(value, str | os.PathLike)):
        raise InputError(
            f"{value!r:.80} is neither a class, a function nor text of the form FILE.py:NAME."
        )
    return supply(value, suffixes)


def _optional(read: Any, *first: Any) -> PlainValidator:
    return PlainValidator(lambda value: None if value is None else read(*first, value))


def _plain(name: str, value: Any) -> Any:
    """A value that TOML can hold and Python can hash."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, tuple | list) and len(value) <= _MOST_VALUES:
        return tuple(_plain(name, item) for item in value)
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise InputError(
        f"{name} cannot be {value!r:.80}. Allowed: a finite number, true or false, text, "
        f"or a list of up to {_MOST_VALUES:,} of those."
    )


class Keywords(dict[str, Any]):
    """Keyword arguments, in their own letter case. Never changed, so they can be hashed."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def _keywords(table: Any) -> Keywords:
    if not isinstance(table, Mapping):
        raise InputError(f"It is {table!r:.80}. Allowed: a table, such as {{N = 3}}.")
    return Keywords({str(key): _plain(key, table[key]) for key in sorted(table, key=str)})


class Options(Section):
    """A table whose keys the user's own algorithm or link declares."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _plain_values(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        for key in table:
            if not key.isidentifier() or hasattr(cls, key):
                raise InputError(f"options.{key} cannot be an option's name. Choose another.")
        return {key: _plain(f"options.{key}", table[key]) for key in sorted(table)}


AlgorithmName = Annotated[Any, PlainValidator(functools.partial(_part, "algorithm", ALGORITHMS))]
LinkName = Annotated[Any, PlainValidator(functools.partial(_part, "link", LINKS))]
Environment = Annotated[Any, _optional(_code, CODE)]
Model = Annotated[Any, _optional(_code, (*CODE, ".keras", ".h5"))]
Data = Annotated[Any, _optional(supply_arrays)]
Arguments = Annotated[Any, PlainValidator(_keywords)]
