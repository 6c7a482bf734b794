"""What users are told about the way that a fit ended."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from deltarule.model.dense import is_scaled
from deltarule.support.errors import InputError, counted
from deltarule.training.epochs import StopReason
from deltarule.training.solver_run import SolverRun

_FEW_BATCHES = 8  # with no more, an epoch's mean loss says little about the weights at its end
_BLOWN_UP = 1000  # times the loss to be expected of an untrained network


def report_fit(run: SolverRun, reason: StopReason) -> None:
    iterations = counted(run.epochs, "iteration")
    if reason == StopReason.DIVERGED:
        report_divergence(run)
    elif _no_better_than_a_constant(run) and reason != StopReason.CANCELLED:
        _warn(
            f"Training ended after {iterations} no better than a constant guess. If the loss rose"
            f" or jumped about, {_remedy(run)}; if it was still falling, raise max_iter or n_iter_no_change."
        )
    if reason == StopReason.OUT_OF_ITERATIONS:
        limit = "max_iter" if run.epochs >= run.settings.max_iter else "max_fun"
        _warn(f"Maximum iterations ({run.epochs}) reached before training converged; raise {limit}.")
    elif reason == StopReason.STUCK:
        _warn(f"lbfgs found no step that lowers the loss after {iterations}; try solver='adam'.")


def report_partial_fit(run: SolverRun) -> None:
    """A few rows cannot tell what a constant guess would score, but they can show a loss that explodes."""
    loss = run.history.loss[-1]
    if loss > _BLOWN_UP and loss > _BLOWN_UP * np.square(run.examples.targets, dtype=np.float64).mean():
        _warn(f"The loss is far above that of a constant guess; {_remedy(run)}.")


def report_divergence(run: SolverRun) -> None:
    """Early stopping has a good epoch to fall back on. Without one there is no model to speak of."""
    cause = f"Training diverged in iteration {run.epochs + 1}: the loss or the weights became non-finite"
    if not (run.monitor and run.epochs):
        raise InputError(f"{cause}. That iteration was undone; {_remedy(run)}.")
    _warn(f"{cause}. The best weights before it were kept; {_remedy(run)}.")


def _no_better_than_a_constant(run: SolverRun) -> bool:
    data, rows = run.data, slice(None) if run.rows is None else run.rows
    weights = None if data.weights is None else data.weights[rows]
    bar = 0.999 * run.settings.loss.of_best_constant(data.targets[rows], weights)
    if bar < 1e-20:
        return False
    settled = run.count > _FEW_BATCHES * run.settings.batch_size and not run.monitor
    if settled and run.examples.losses.mean(dtype=np.float64) < 0.9 * bar:
        return False
    return not run.trainer.measure(run.examples) < bar


def _remedy(run: SolverRun) -> str:
    step = run.settings.step
    rate = f"lower learning_rate_init (now {step.rate:g})"
    remedy = "lower alpha or try solver='adam'" if step.optimiser in ("lbfgs", "lm") else rate
    unscaled = not is_scaled(run.state.perceptron)
    return f"{remedy}, or bring the inputs and targets to about unit size" if unscaled else remedy


def _warn(message: str) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=2)
