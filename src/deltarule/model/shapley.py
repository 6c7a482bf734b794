"""Each column's share of a prediction: Shapley values, with the model as a black box.

Start from a background row and give it the row's own values, one column at a time. A column's contribution
is the change in the prediction at its turn, averaged over background rows and orders of the columns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deltarule.engine.simd.threads import in_parallel

_CELLS_AT_A_TIME = 1_000_000
_ROWS_AT_A_TIME = 256
_FEWEST_IN_BACKGROUND, _MOST_IN_BACKGROUND, _MOST_COLUMNS_TO_PROBE = 16, 64, 32
_MANY_COLUMNS = 500  # beyond which time counts for more than precision
_MOST_TRIALS = 40_000  # for the importances of all columns together
_TOLERATED_ERROR = 0.015  # the variance of the estimates, as a share of that of the contributions


class Contributions(NamedTuple):
    """What `Model.contributions` gives. `base + values.sum(axis=1)` is each row's prediction.

    Attributes
    ----------
    values : ndarray of shape (rows, columns)
        In the units of the target, or as changes of a probability.
    base : float or ndarray of shape (rows,)
        The mean prediction for the background. It differs by row where the class that is explained does.
    columns : list of str
        The names of the table's columns, in its order.

    Examples
    --------
    >>> from deltarule import TabularRegressor
    >>> X = {"area": range(30, 130), "floor": [1, 2, 3, 4] * 25}
    >>> model = TabularRegressor(random_state=0).fit(X, [2.0 * area for area in X["area"]])
    >>> parts = model.contributions({"area": 120, "floor": 3})
    >>> parts.columns[parts.values[0].argmax()]
    'area'
    """

    values: np.ndarray
    base: float | np.ndarray
    columns: list[str]


@dataclass(frozen=True)
class BlackBox:
    """A function from features to answers of shape (rows, outputs), and the features of each column."""

    answers: Callable[[np.ndarray], np.ndarray]
    columns: list[list[int]]
    outputs: int

    def shapley_values(
        self, rows: np.ndarray, chosen: np.ndarray, background: np.ndarray, threads: int
    ) -> np.ndarray:
        """The columns' contributions to output `chosen[i]` of each row i, which no other row affects."""
        owner = np.empty(rows.shape[1], np.intp)
        for column, features in enumerate(self.columns):
            owner[features] = column
        random, starts = np.random.default_rng(0), self.answers(background)
        orders = [random.permutation(len(self.columns)) for _ in background]
        values = np.zeros((len(rows), len(self.columns)))
        size = min(_ROWS_AT_A_TIME, -(-len(rows) // threads) or 1)

        def explain(first: int) -> None:
            part = slice(first, first + size)
            ends = self.answers(rows[part])[np.arange(len(chosen[part])), chosen[part]]
            for origin, start, order in zip(background, starts, orders, strict=True):
                # An order and its reverse together are exact for interactions of two columns.
                for way in (order, order[::-1]):
                    turns = way.argsort()[owner]
                    values[part, way] += self._changes(rows[part], chosen[part], origin, turns, start, ends)

        in_parallel(explain, range(0, len(rows), size), threads)
        return values / (2 * len(background))

    def _changes(
        self,
        rows: np.ndarray,
        chosen: np.ndarray,
        origin: np.ndarray,
        turns: np.ndarray,
        start: np.ndarray,
        ends: np.ndarray,
    ) -> np.ndarray:
        """The change at each turn on the way from `origin` to each row. Feature j changes at `turns[j]`."""
        by_turn = turns.argsort()
        firsts = np.searchsorted(turns[by_turn], np.arange(len(self.columns)))
        row, turn = np.nonzero(np.logical_or.reduceat((rows != origin)[:, by_turn], firsts, axis=1))
        reached, on_the_way = ends[row], np.flatnonzero(row[:-1] == row[1:])
        size = max(1, _CELLS_AT_A_TIME // (rows.shape[1] + self.outputs))
        for steps in np.split(on_the_way, range(size, len(on_the_way), size)):
            mixed = np.where(turns <= turn[steps, None], rows[row[steps]], origin)
            reached[steps] = self.answers(mixed)[np.arange(len(steps)), chosen[row[steps]]]
        before = start[chosen[row]]
        before[on_the_way + 1] = reached[on_the_way]
        changes = np.zeros((len(rows), len(self.columns)))
        changes[row, turn] = reached - before
        return changes

    def background(self, rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """A `summary` of the rows, with as many as the strength of the model's interactions calls for.

        Its quantiles settle each column's own effect, so the error is that of the interactions alone.
        """
        wanted = _FEWEST_IN_BACKGROUND // (2 if len(self.columns) > _MANY_COLUMNS else 1)
        if len(self.columns) <= _MOST_COLUMNS_TO_PROBE and len(rows) >= 8 * _FEWEST_IN_BACKGROUND:
            probes, chosen = rows[:12], self.answers(rows[:12]).argmax(axis=1)
            chosen[:] = np.bincount(chosen).argmax()
            values = np.array([self.shapley_values(probes, chosen, row[None], 1) for row in rows[12:18]])
            values -= values.mean(axis=1, keepdims=True)
            values /= abs(values).max() or 1  # so that no square overflows
            signal = np.mean(values.mean(axis=0) ** 2)
            needed = values.var(axis=0, ddof=1).mean() / (signal or 1) / _TOLERATED_ERROR
            wanted = int(np.clip(2 ** np.ceil(np.log2(needed + 1e-9)), wanted, _MOST_IN_BACKGROUND))
        return summary(rows, self.columns, keys, min(wanted, 2 ** int(np.log2(max(1, len(rows) / 4)))))

    def importances(self, rows: np.ndarray, trials: int, threads: int) -> np.ndarray:
        """For each column, the mean size of the change in the answers when it takes another row's value.

        Only the rows that change are tried, `trials` at most, so that a rare value is not overlooked.
        """
        usual, others = self.answers(rows), np.roll(np.arange(len(rows)), 1)
        units = np.ones(self.outputs) if self.outputs == 1 else np.maximum(np.ptp(usual, axis=0), 1e-300)
        trials = min(trials, max(2, _MOST_TRIALS // len(self.columns)))

        def measure(features: list[int]) -> float:
            own = rows[:, features]
            changed = np.flatnonzero((own != own[others]).any(axis=1))
            if not len(tried := changed[:trials]):
                return 0.0
            mixed = rows[tried]
            mixed[:, features] = own[others[tried]]
            return (abs(self.answers(mixed) - usual[tried]) / units).mean() * len(changed)

        found = np.array(in_parallel(measure, self.columns, threads))
        return found / (found.sum() or 1)


def summary(rows: np.ndarray, columns: list[list[int]], keys: np.ndarray, size: int) -> np.ndarray:
    """Made-up background rows, `size` of them, a power of 2. `keys[i, c]` ranks row i in column c.

    Each column holds evenly spaced quantiles, in the order of its mean ranks in clusters of the rows, so that
    columns which go together still do. No row of the table is copied.
    """
    by_key = keys.argsort(axis=0, kind="stable")
    ranks = np.column_stack([mid_ranks(key) for key in keys.T])
    clusters = [np.arange(len(rows))]
    while len(clusters) < size:
        clusters = [half for cluster in clusters for half in _halves(cluster, ranks[cluster])]
    means = np.array([ranks[cluster].mean(axis=0) for cluster in clusters])
    places = (means.argsort(axis=0, kind="stable").argsort(axis=0) + 0.5) * len(rows) / size
    background = np.empty((size, rows.shape[1]), rows.dtype)
    for column, features in enumerate(columns):
        background[:, features] = rows[np.ix_(by_key[places[:, column].astype(int), column], features)]
    return background


def mid_ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share a rank, and NaN comes last."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[which]


def _halves(cluster: np.ndarray, points: np.ndarray) -> list[np.ndarray]:
    """Split across the direction in which the points spread most, which a few power iterations find."""
    centred = (points - points.mean(axis=0)) / (points.max() + 1)
    along = centred[:, centred.var(axis=0).argmax()]
    for _ in range(3):
        along = np.einsum("ij,j", centred, np.einsum("i,ij", along, centred))
    return np.array_split(cluster[along.argsort(kind="stable")], 2)
