"""The classic rule beside a plain NumPy loop."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from benchmarks.timing import OURS, Result, race
from deltarule import Network


def results() -> Iterator[Result]:
    random = np.random.default_rng(0)
    xor = np.array([[1.0, 1], [1, 0], [0, 1], [0, 0]]), np.array([[0.0], [1], [1], [0]])
    for sizes, (X, T), trials in (
        ((2, 2, 1), xor, 1_000_000),
        ((64, 40, 10), (random.random((50, 64)), random.random((50, 10))), 100_000),
    ):
        counts = {OURS: trials, "NumPy loop": 5_000}
        ours = partial(Network(sizes, seed=0).learn, X, T, tolerance=0, max_trials=trials)
        whole = race("", {OURS: ours, "NumPy loop": partial(_in_numpy, sizes, X, T, 5_000)})
        case = f"learn, {'-'.join(map(str, sizes))}, one trial"
        yield Result(case, {name: whole.seconds[name] / count for name, count in counts.items()})


def _in_numpy(sizes: tuple[int, ...], X: np.ndarray, T: np.ndarray, trials: int) -> None:
    random = np.random.default_rng(0)
    w, v = (random.normal(0, inputs**-0.5, (units, inputs)) for inputs, units in pairwise(sizes))
    hidden_thresholds, output_thresholds = np.zeros(sizes[1]), np.zeros(sizes[2])
    for trial in range(trials):
        x, t = X[trial % len(X)], T[trial % len(X)]
        h = 1 / (1 + np.exp(hidden_thresholds - w @ x))
        o = 1 / (1 + np.exp(output_thresholds - v @ h))
        output_deltas = (t - o) * o * (1 - o)
        hidden_deltas = h * (1 - h) * (output_deltas @ v)
        v += np.outer(output_deltas, h)
        w += np.outer(hidden_deltas, x)
        output_thresholds -= output_deltas
        hidden_thresholds -= hidden_deltas
