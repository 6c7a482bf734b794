"""Learning how far a regression's targets lie from its predictions, from rows that did not train."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltarule.engine.losses import Loss
from deltarule.model.perceptron import Perceptron
from deltarule.model.quantiles import Quantiles
from deltarule.tabular.ensemble.member import Job, Lesson
from deltarule.tabular.ensemble.preparation import Layout
from deltarule.tabular.ensemble.recipe import SMOOTH, SPREAD, Design
from deltarule.tabular.ensemble.rounds import Rounds
from deltarule.training.trainer import Data

_TAIL = np.array([0.001, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4])
LEVELS = np.r_[_TAIL, 0.5, 1 - _TAIL[::-1]]
_ROWS_OF_A_KNOT, _MOST_KNOTS = 300, 12
_FEWEST_ROWS_FOR_SPREADS = 200
_ALL_ALIKE = 0.6  # the lower quartile of the errors' sizes over the upper, if a huge target has shifted them


class Answered(NamedTuple):
    """Rows with the answers of networks that did not train on them."""

    inputs: np.ndarray
    answers: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def fit_quantiles(
    rows: Answered, later: Answered | None, gain: float, layout: Layout, rounds: Rounds
) -> Quantiles:
    """A small network learns the size of the errors. Conformal quantiles of the errors over that size follow.

    Each half of the rows gets its sizes from a network that learned from the other half. The ranges are then
    widened until they hold for the `later` rows too.
    """
    errors, numbers = rows.targets - rows.answers, np.arange(len(rows.weights), dtype=np.int32)
    sizes = np.clip(abs(errors) / (np.quantile(abs(errors), 0.75, axis=0) + 1e-300), 0.03, 30)
    data = Data(rows.inputs, sizes / sizes.mean(axis=0), rows.weights / rows.weights.mean())
    varies = len(numbers) >= _FEWEST_ROWS_FOR_SPREADS and np.quantile(sizes, 0.25) < _ALL_ALIKE
    jobs = [
        Job(
            Lesson(layout, Loss("tweedie", 2), sizes.shape[1], data, part),
            Design(SPREAD, SMOOTH),
            SPREAD.epochs_for(len(numbers)) * varies,
        )
        for part in ([numbers, numbers[1::2], numbers[::2]] if varies else [numbers])
    ]
    spread, *halves = (_exponential(member.perceptron) for member in rounds.train(jobs, 1))
    for first, network in enumerate(halves):
        errors[first::2] /= network.predict(rows.inputs[first::2], 1)
    # The answers are single members', and the ensemble errs less by the factor `gain`.
    errors += (gain - 1) * (errors - np.median(errors, axis=0))
    curves = [_curves(*each, rows.weights) for each in zip(rows.answers.T, errors.T, strict=True)]
    quantiles = Quantiles(spread, LEVELS, *map(np.array, zip(*curves, strict=True)))
    return _widened(quantiles, later) if later else quantiles


def _widened(quantiles: Quantiles, later: Answered) -> Quantiles:
    """On both sides alike, since a forecast that was too low last year may be too high the next."""
    bounds = quantiles.around(later.answers, quantiles.spread.predict(later.inputs, 1), LEVELS.tolist())
    tail = len(_TAIL)
    halves = np.maximum(bounds[:, :, :tail:-1] - bounds[:, :, :tail], 1e-300) / 2
    beyond = abs(later.targets[:, :, None] - bounds[:, :, :tail] - halves) / halves - 1
    extra = np.array(
        [
            np.quantile(
                beyond[:, :, index], 1 - 2 * level, axis=0, weights=later.weights, method="inverted_cdf"
            )
            for index, level in enumerate(_TAIL)
        ]
    ).T.clip(0, 1e6)
    errors = quantiles.errors.copy()
    room = extra[:, None] * (errors[:, :, :tail:-1] - errors[:, :, :tail]) / 2
    errors[:, :, :tail] -= room
    errors[:, :, :tail:-1] += room
    return replace(quantiles, errors=np.sort(errors))


def _curves(
    predictions: np.ndarray, errors: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The errors' quantiles among rows with like predictions, since low ones may err upwards only."""
    groups = np.array_split(
        np.argsort(predictions, kind="stable"), min(max(len(errors) // _ROWS_OF_A_KNOT, 1), _MOST_KNOTS)
    )
    knots = np.array([predictions[group].mean() for group in groups])
    # With few rows the outer quantiles reach further, as conformal prediction asks.
    levels = (0.5 + (LEVELS - 0.5) * (1 + 1 / len(groups[0]))).clip(0, 1)
    found = [np.quantile(errors[g], levels, weights=weights[g], method="inverted_cdf") for g in groups]
    return np.r_[knots, knots[-1] + abs(knots[-1]) + 1], np.array([*found, found[-1]])


def _exponential(network: Perceptron) -> Perceptron:
    activations = (*network.architecture.activations[:-1], "exponential")
    return Perceptron.from_arrays(replace(network.architecture, activations=activations), network.arrays())
