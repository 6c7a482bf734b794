"""MLPClassifier and MLPRegressor beside scikit-learn's, for the same number of epochs or the same error."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import datasets, neural_network, preprocessing

import deltarule
from benchmarks.timing import OURS, Result, labelled_rows, race

_HOMES = {OURS: deltarule, "scikit-learn": neural_network}


def results() -> Iterator[Result]:
    small, large = datasets.load_iris(return_X_y=True), labelled_rows(20_000, 20, 2)
    yield _fits("defaults, 150 × 4", *small, 200)
    yield _fits("defaults, 1,797 × 64", *datasets.load_digits(return_X_y=True), 40)
    yield _fits("defaults, 20,000 × 20", *large, 10)
    for solver, dtype in product(("sgd", "adam", "lbfgs"), ("float32", "float64")):
        if (solver, dtype) != ("adam", "float64"):
            yield _fits(
                f"{solver}, {dtype}, 20,000 × 20", large[0].astype(dtype), large[1], 10, solver=solver
            )
    yield _fits("lbfgs, 150 × 4", *small, 20, solver="lbfgs")
    for solver, (rows, columns) in product(("adam", "lbfgs"), ((500, 300), (10_000, 5_000))):
        X = sparse.random_array((rows, columns), density=0.01, format="csr", rng=0)
        yield _fits(f"{solver}, sparse {rows:,} × {columns:,}", X, large[1][:rows], 5, solver=solver)
    for activation in ("identity", "logistic", "tanh", "leaky_relu", "silu", "gelu", "mish"):
        theirs = activation if activation in ("identity", "logistic", "tanh") else "relu"
        case = activation if theirs == activation else f"{activation} against relu"
        yield _fits(case, *large, 10, activation=theirs, ours={"activation": activation})
    yield _fits("rprop against lbfgs", *large, 10, solver="lbfgs", ours={"solver": "rprop"})
    for rows, width in ((300, 8), (2_000, 30), (3_000, 120)):
        yield _to_the_error_of_lbfgs(rows, width)
    yield from _partial_fits(*large)


def _fits(case: str, X: Any, y: np.ndarray, epochs: int, ours: Any = None, **settings: Any) -> Result:
    """Seconds for an epoch, or for an iteration of a solver that takes all rows at once."""
    settings |= {"max_iter": epochs, "n_iter_no_change": epochs, "tol": 0, "random_state": 0}
    models = {name: home.MLPClassifier(**settings) for name, home in _HOMES.items()}
    models[OURS].set_params(**ours or {})
    whole = race(case, {name: partial(model.fit, X, y) for name, model in models.items()})
    return Result(case, {name: whole.seconds[name] / model.n_iter_ for name, model in models.items()})


def _to_the_error_of_lbfgs(rows: int, width: int) -> Result:
    X, y = map(preprocessing.scale, datasets.make_friedman1(rows, 6, random_state=0))
    settings = {"hidden_layer_sizes": (width,), "activation": "tanh", "random_state": 0}
    theirs = neural_network.MLPRegressor(solver="lbfgs", **settings).fit(X, y)
    goal = theirs.score(X, y)
    ours = deltarule.MLPRegressor(solver="lm", callback=lambda model: model.score(X, y) >= goal, **settings)
    ours.set_params(max_iter=ours.fit(X, y).n_iter_, callback=None)
    reached = "to the error of" if ours.score(X, y) >= goal else "short of"
    fits = {OURS: partial(ours.fit, X, y), "scikit-learn": partial(theirs.fit, X, y)}
    return race(f"lm {reached} lbfgs, {8 * width + 1} weights", fits)


def _partial_fits(X: np.ndarray, y: np.ndarray) -> Iterator[Result]:
    for kind, first in (("MLPClassifier", {"classes": [0, 1]}), ("MLPRegressor", {})):
        targets = y if first else X[:, 0] + y
        models = {
            name: getattr(home, kind)().partial_fit(X, targets, **first) for name, home in _HOMES.items()
        }
        steps = {name: partial(model.partial_fit, X[:1], targets[:1]) for name, model in models.items()}
        yield race(f"{kind}.partial_fit, one row", steps)
