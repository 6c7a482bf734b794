"""Multilayer perceptrons trained by backpropagation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deltarule.classic.network import Network
    from deltarule.errors import InputError
    from deltarule.estimators.mlp import MLPClassifier, MLPRegressor
    from deltarule.estimators.tabular import TabularClassifier, TabularRegressor
    from deltarule.exporters import export
    from deltarule.model import Model
    from deltarule.storage import load, save
    from deltarule.sweeps import sweep
    from deltarule.tables.read import read_table

__all__ = [
    "InputError",
    "MLPClassifier",
    "MLPRegressor",
    "Model",
    "Network",
    "TabularClassifier",
    "TabularRegressor",
    "export",
    "load",
    "read_table",
    "save",
    "sweep",
]

# Each name is imported on first use, so that a program pays only for what it needs.
_HOMES = {
    "InputError": "errors",
    "MLPClassifier": "estimators.mlp",
    "MLPRegressor": "estimators.mlp",
    "Model": "model",
    "Network": "classic.network",
    "TabularClassifier": "estimators.tabular",
    "TabularRegressor": "estimators.tabular",
    "export": "exporters",
    "load": "storage",
    "read_table": "tables.read",
    "save": "storage",
    "sweep": "sweeps",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'deltarule' has no attribute {name!r}")
    return getattr(import_module(f"deltarule.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
