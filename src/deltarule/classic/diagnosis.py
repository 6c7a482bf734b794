"""Why a run failed: first what rules success out, then what experiments on copies show."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from deltarule.classic.learner import Learner
from deltarule.classic.step import Step, total_error

if TYPE_CHECKING:
    from deltarule.classic.network import Network
    from deltarule.classic.run import Run

_RANGES = {
    "sigmoid": (0, 1),
    "tanh": (-1, 1),
    "relu": (0, inf),
    "exponential": (0, inf),
    "silu": (-0.279, inf),
    "gelu": (-0.171, inf),
    "mish": (-0.309, inf),
}
_MONOTONIC = ("sigmoid", "tanh", "relu", "leaky_relu", "identity", "exponential")
_FLAT = 0.004  # a sigmoid's slope where its output is within 0.004 of 0 or 1
# How far one trial may move a unit's a·u. A sigmoid does nearly all its rising between −4 and 4.
_TIMID, _BRISK, _WILD = 0.08, 0.4, 4.0


class Diagnosis(NamedTuple):
    cause: str
    advice: str

    def __str__(self) -> str:
        return f"{self.cause.capitalize()}: {self.advice}."


def diagnose(run: "Run") -> Diagnosis:
    with np.errstate(all="ignore"):
        return next(_obstacles(run), None) or _by_experiment(run)


def _obstacles(run: "Run") -> Iterator[Diagnosis]:
    network, tolerance, T = run.last, run.last.rule.tolerance, run.T
    activation = network.activations[-1]
    low, high = _RANGES.get(activation, (-inf, inf))
    if (outside := T[(np.clip(T, low, high) != T) & (abs(np.clip(T, low, high) - T) >= tolerance)]).size:
        yield Diagnosis(
            "target out of range",
            f"a {activation} unit gives {low:g} to {high:g} and cannot reach the target {outside[0]:g}; "
            "rescale the targets, or use another output activation (tanh for -1 to 1, identity for any)",
        )
    if tolerance == 0:
        yield Diagnosis(
            "no tolerance", "with a tolerance of 0 no output counts as right, so every trial runs"
        )
    order = np.lexsort(run.X.T)
    firsts = np.flatnonzero(np.r_[True, np.diff(run.X[order], axis=0).any(axis=1)])
    spreads = np.maximum.reduceat(T[order], firsts) - np.minimum.reduceat(T[order], firsts)
    for first in firsts[(spreads >= 2 * tolerance).any(axis=1)][:1]:
        yield Diagnosis(
            "contradictory patterns",
            f"the inputs of pattern {order[first] + 1:,} come again with another target; remove one of them",
        )
    if not network.has_thresholds and (blank := ~run.X.any(axis=1) & ~run.right).any():
        hidden = _trial(network, run, int(blank.argmax())).outputs[:-1]
        if not hidden or not hidden[-1].any():
            yield Diagnosis("no thresholds", "inputs that are all 0 give an output that no weight can change")
    if (
        len(network.sizes) == 2
        and activation in _MONOTONIC
        and not all(_separable(run.X, t, tolerance) for t in T.T)
    ):
        yield Diagnosis(
            "no hidden layer",
            "a lone unit splits its inputs with one straight line (or plane), and none separates the high "
            "targets from the low ones; add a hidden layer",
        )


def _separable(X: np.ndarray, targets: np.ndarray, tolerance: float) -> bool:
    """Newton's method on the logistic loss soon finds a separating plane, if there is one."""
    middle = (targets.min() + targets.max()) / 2
    clear = abs(targets - middle) >= tolerance
    scaled = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    signed = (np.c_[np.nan_to_num(scaled), np.ones(len(X))] * np.sign(targets - middle)[:, None])[clear]
    plane = np.zeros(signed.shape[1])
    for _ in range(50):
        margins = (signed @ plane).clip(-30, 30)
        if (margins > 1e-9).all():
            return True
        miss = 1 / (1 + np.exp(margins))
        root = np.sqrt(miss * (1 - miss))
        plane += np.linalg.lstsq(signed * root[:, None], miss / root)[0]
    return False


def _by_experiment(run: "Run") -> Diagnosis:
    rule = run.last.rule
    too_large = f"try a rate of {rule.rate / 10:g}" + " or less momentum" * (rule.momentum > 0)
    if not np.isfinite(run.error):
        return Diagnosis("rate too large", f"the weights grew until they overflowed; {too_large}")
    opening = [_trial(run.first, run, pattern) for pattern in _some(np.arange(len(run.X)))]
    if _flat_share(opening) > 0.6:
        return Diagnosis(
            "saturated units",
            "from the start most of a layer sat where its activation is flat, so the deltas were near "
            "0; use smaller inputs, starting weights or gain",
        )
    jump = max(map(_jump, opening)) / (1 - rule.momentum)
    if jump > _WILD:
        return Diagnosis(
            "rate too large", f"a single trial throws a unit across its whole range; {too_large}"
        )
    brisk = float(f"{rule.rate * _BRISK / jump:.0e}") if jump > 0 else inf
    if jump < _TIMID and brisk < inf and _improves(run, brisk):
        return Diagnosis("rate too small", f"each trial barely moves the weights; try a rate of {brisk:g}")
    if _improves(run, rule.rate):
        return Diagnosis("too few trials", f"the error is still falling; allow more than {rule.max_trials:,}")
    if _improves(run, rule.rate / 10):
        return Diagnosis("rate too large", f"each pattern undoes what the others taught; {too_large}")
    if (
        _flat_share([_trial(run.last, run, pattern) for pattern in _some(np.flatnonzero(~run.right))], -1)
        > 0.6
    ):
        return Diagnosis(
            "saturated units",
            "the wrong outputs sit where their activation is flat, so their deltas are near 0; restart, "
            "or use a smaller rate or gain",
        )
    remedies = "restart, or add hidden units" + ("" if rule.learn_thresholds else " or learned thresholds")
    return Diagnosis("local minimum", f"the error has settled at {run.error:.3g}; {remedies}")


def _some(patterns: np.ndarray) -> list[int]:
    return patterns[:: len(patterns) // 32 + 1].tolist()


def _trial(network: "Network", run: "Run", pattern: int) -> Step:
    one = slice(pattern, pattern + 1)
    return Learner(network.copy(), run.X[one], run.T[one], network.rule).step()


def _flat_share(steps: list[Step], first_layer: int = 0) -> float:
    """The share of flat units in the flattest layer. Of the outputs, only the wrong ones count."""
    shares = [0.0]
    for layer, slopes in list(enumerate(zip(*(step.slopes for step in steps), strict=True)))[first_layer:]:
        flat = np.abs(slopes) < _FLAT
        if layer == len(steps[0].slopes) - 1:
            flat = flat[[abs(step.t - step.outputs[-1]) >= step.rule.tolerance for step in steps]]
        shares.append(flat.mean() if flat.size else 0.0)
    return max(shares)


def _jump(step: Step) -> float:
    """The most that the update moves any unit's a·u, for the same inputs."""
    return max(
        float(step.rule.rate * abs(gains * deltas).max() * (x @ x + step.rule.learn_thresholds))
        for x, deltas, gains in zip([step.x, *step.outputs], step.deltas, step.before.gains, strict=False)
    )


def _improves(run: "Run", rate: float) -> bool:
    """Whether learning on at this rate, for a bounded time, gets clearly further."""
    network = run.last.copy()
    learner = Learner(network, run.X, run.T, replace(network.rule, rate=rate, max_trials=10**18))
    for _ in range(3):
        if not learner.finished:
            learner.advance(max(30_000, 2_000 * len(run.X)))
    return learner.converged or total_error(network.predict(run.X), run.T) < 0.7 * run.error
