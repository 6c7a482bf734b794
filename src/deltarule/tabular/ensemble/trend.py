"""The columns that tell the time, and straight lines through it: for the whole table and for each level."""

from typing import NamedTuple

import numpy as np

from deltarule.evaluation.splits import SplitPlan
from deltarule.model.linear import Affine, Trend
from deltarule.model.steps import Fill
from deltarule.tabular.ensemble.effects import Residuals
from deltarule.tabular.ensemble.features import MOST_LEVELS, Input, RawColumn, Role, places, stairs, straight
from deltarule.tabular.ensemble.ridge import fit_ridge

_FEWEST_ROWS_OF_A_LEVEL = 6  # on average
_PROOF = 2  # times the variance among the levels' slopes that chance explains
_LIKE_THE_TIME = 0.97  # correlation


class Future(NamedTuple):
    """What becomes of the time's effect after the last row of training."""

    keeps_level: bool = True  # or else it returns to its mean
    trend: float = 0  # the share of the slope that goes on


class Slopes(NamedTuple):
    """A trend on inputs of its own. Each matrix has a row for each of those, and then the biases."""

    inputs: list[Input]
    time: np.ndarray
    slopes: np.ndarray

    def among(self, inputs: list[Input]) -> Trend:
        def spread(matrix: np.ndarray) -> Affine:
            weights = np.zeros((len(inputs), matrix.shape[1]))
            weights[places(self.inputs, inputs)] = matrix[:-1]
            return Affine(weights, matrix[-1].copy())

        return Trend(spread(self.time), spread(self.slopes))

    def offsets(self) -> np.ndarray:
        """Its value in each row of training."""
        return self.among(self.inputs)(np.stack([each.values for each in self.inputs], axis=1))


def clocks_among(sources: list[RawColumn], plan: SplitPlan) -> set[str]:
    """The columns that rise or fall with the time, so that later rows will lie beyond their range."""

    def is_clock(source: RawColumn, times: np.ndarray) -> bool:
        known = ~np.isnan(source.values + times)
        x, t = source.values[known], times[known]
        if source.is_category or not (len(x) and np.ptp(x) and np.ptp(t)):
            return False
        likeness = abs(np.corrcoef(x / abs(x).max(), t)[0, 1])
        return source.column.name in plan.time_columns[:1] or bool(likeness > _LIKE_THE_TIME)

    return {each.column.name for each in sources if plan.times is not None and is_clock(each, plan.times)}


def fit_slopes(
    sources: list[RawColumn], clocks: set[str], linear: list[Input], plan: SplitPlan, targets: Residuals
) -> Slopes:
    """The slopes that remain beside the `linear` features of the other columns and of the seasons."""
    assert plan.times is not None
    parts = clocks | set(plan.time_columns)
    inputs = [
        straight(each)
        for each in sources
        if each.column.name in parts and not each.is_category and len(np.unique(each.known())) > 1
    ]
    design = np.column_stack([*(each.values for each in inputs), np.ones(len(plan.times))])
    known = ~np.isnan(plan.times)
    paces = np.linalg.lstsq(
        design[known], (plan.times[known] - plan.times[known].mean()) / plan.times[known].std()
    )[0]
    time, outputs = design @ paces, np.eye(targets.values.shape[1])
    ridge = fit_ridge([time, *(each.values for each in linear)], *targets)
    common, residuals = ridge.weights[0].copy(), targets.values - ridge.held_out
    rows = [0 * outputs[0]] * len(inputs)
    for source in sources:
        keys, levels = np.unique(source.values, return_inverse=True)
        most = min(MOST_LEVELS, len(time) / _FEWEST_ROWS_OF_A_LEVEL)
        names_things = not (keys % 1).any() and 1 < len(keys) <= most and source.column.name not in parts
        for target, left in enumerate(residuals.T if names_things else ()):
            pooled, own = _level_slopes(levels, time, left, targets.weights)
            common[target] += pooled
            if own.any():
                inputs.append(source.input(Role.LINEAR, stairs(keys, own), Fill(0.0)))
                rows.append(outputs[target])
    paces = np.r_[paces[:-1], np.zeros(len(inputs) + 1 - len(paces)), paces[-1]]
    return Slopes(inputs, paces[:, None], np.array([*rows, common]))


def _level_slopes(
    levels: np.ndarray, time: np.ndarray, residuals: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The slope within levels, and each level's departure from it, shrunk by empirical Bayes.

    Both are taken off the residuals, and so are the levels' means.
    """

    def sums(values: np.ndarray | float) -> np.ndarray:
        return np.bincount(levels, weights * values)

    time = time - (sums(time) / sums(1))[levels]
    residuals -= (sums(residuals) / (sums(1) + 1))[levels]
    reach = sums(time**2) + 1e-9
    pooled = sums(time * residuals).sum() / max(reach.sum(), 0.1 * weights.sum())
    residuals -= pooled * time
    own = sums(time * residuals) / reach
    noise = np.average((residuals - own[levels] * time) ** 2, weights=weights)
    explained, by_chance = (own**2 * reach).sum(), noise * (len(own) + 3 * len(own) ** 0.5)
    variance = (explained - by_chance) / reach.sum() if explained > _PROOF * by_chance else 0.0
    own *= variance / (variance + noise / reach + 1e-30)
    residuals -= own[levels] * time
    return pooled, own
