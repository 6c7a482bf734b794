"""What a user may choose about training on a table, under the names of the estimators' parameters."""

import re
from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np

from deltarule.support.errors import InputError

MAX_ENSEMBLE_SIZE = 1_000
LOSSES = ("auto", "squared_error", "absolute_error", "poisson", "tweedie")
THRESHOLD_SCORES = ("f1", "balanced_accuracy")

_ONLY_FOR = {"class_weight": "classification", "threshold": "classification", "loss": "regression"}
_SIZE = re.compile(r"(?i)\s*(\d+\.?\d*)\s*(|[kmgt]i?)b?\s*")
_BYTES = {"": 1} | {
    unit + i: base**n for n, unit in enumerate("kmgt", 1) for i, base in (("", 1000), ("i", 1024))
}


@dataclass(kw_only=True, eq=False, repr=False)
class SharedSettings:
    """The parameters of both estimators, whose docstrings explain them."""

    ensemble_size: int | None = None
    width: int | None = None
    epochs: int | None = None
    time_limit: float | None = None
    small: bool = False
    max_size: int | str | None = None
    memory: int | str | None = None
    kinds: dict[str, Any] | None = None
    random_state: Any = None
    n_jobs: int | None = None
    verbose: bool = False


@dataclass(kw_only=True)
class Settings(SharedSettings):
    """The parameters of either estimator, checked."""

    class_weight: dict[Any, float] | str | None = None
    threshold: float | str | dict[Any, float] | None = None
    loss: str = "auto"

    def __post_init__(self) -> None:
        for name, (wanted, allows) in _RULES.items():
            if (value := getattr(self, name)) is not None and not allows(value):
                raise InputError(f"{name} must be {wanted}, not {value!r}")
        if self.class_weight is not None and self.threshold is not None:
            raise InputError("class weights and a threshold both move the decision; give only one")

    def check_task(self, task: str) -> None:
        for name, wanted in _ONLY_FOR.items():
            if task != wanted and getattr(self, name) != getattr(Settings, name):
                flag = "--balanced" if name == "class_weight" else f"--{name}"
                raise InputError(f"{flag} is for {wanted}, and this is {task}; --task overrules the guess")

    @property
    def is_small(self) -> bool:
        return self.small or self.max_size is not None

    def max_bytes(self) -> int | None:
        return None if self.max_size is None else _bytes_in(self.max_size)

    def memory_bytes(self) -> int | None:
        return None if self.memory is None else _bytes_in(self.memory)

    def seed(self) -> int:
        """`random_state` if it is a number, and else one drawn from it."""
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int((self.random_state or np.random).randint(2**31))

    def stored(self, task: str) -> dict[str, Any]:
        """The parameters of the task's estimator, as JSON values."""
        values = {name: x for name, x in vars(self).items() if _ONLY_FOR.get(name, task) == task}
        for name in ("class_weight", "threshold"):
            if isinstance(values.get(name), dict):  # JSON would turn its keys into text
                values[name] = list(values[name].items())
        return values | {"random_state": self.random_state if _whole(self.random_state, 0) else None}


def _whole(value: Any, least: float = 1, most: float = inf) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most


def _between(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high


def _bytes_in(size: Any) -> int:
    found = _SIZE.fullmatch(str(size))
    return int(float(found[1]) * _BYTES[found[2].lower()]) if found else 0


def _is_threshold(value: Any) -> bool:
    if isinstance(value, dict):
        return len(value) == 1 and _between(next(iter(value.values())), 0, 1)
    return value in THRESHOLD_SCORES if isinstance(value, str) else _between(value, 0, 1)


_RULES: dict[str, Any] = {
    "ensemble_size": ("a whole number from 1 to 1,000", lambda value: _whole(value, 1, MAX_ENSEMBLE_SIZE)),
    "width": ("a whole number above 0", _whole),
    "epochs": ("a whole number above 0", _whole),
    "time_limit": ("a number of seconds above 0", lambda value: _between(value, 0, inf)),
    "small": ("True or False", lambda value: isinstance(value, bool | np.bool_)),
    "max_size": ('a number of bytes, or a size such as "16kB"', _bytes_in),
    "memory": ('a size of 1MB or more, such as "2GB"', lambda value: _bytes_in(value) >= 1e6),
    "loss": (f"one of {', '.join(LOSSES)}", lambda value: value in LOSSES),
    "threshold": (
        'a probability between 0 and 1, one for a named class, "f1" or "balanced_accuracy"',
        _is_threshold,
    ),
    "kinds": ("a dict from column name to kind", lambda value: isinstance(value, dict)),
    "random_state": (
        "a whole number from 0 to 2³² − 1 or a RandomState",
        lambda value: _whole(value, 0, 2**32 - 1) or isinstance(value, np.random.RandomState),
    ),
    "n_jobs": ("a whole number", lambda value: _whole(value, -inf)),
    "class_weight": (
        '"balanced" or a dict from label to weight',
        lambda value: isinstance(value, dict) or value == "balanced",
    ),
}
