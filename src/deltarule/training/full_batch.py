"""The loss over all rows as a function of one plain vector, and its minimisation by L-BFGS."""

from math import isfinite

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from deltarule.training.run import Ending, Run


class Objective:
    """The vector holds each layer's weights, row by row, and then its biases."""

    def __init__(self, run: Run) -> None:
        run.learner.use_optimiser("keep_gradient")
        self.run, perceptron = run, run.learner.perceptron
        self._parameters = perceptron.parameters
        places = perceptron.views(np.arange(self._parameters.size)).values()
        self._places = np.concatenate([place.ravel() for place in places])

    def position(self) -> np.ndarray:
        return self._parameters[self._places].astype(np.float64)

    def move_to(self, position: np.ndarray) -> None:
        with np.errstate(over="ignore"):
            self._parameters[self._places] = position

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss and its gradient."""
        self.move_to(position)
        loss, gradient = self.run.trainer.gradient(self.run.examples, self.run.recipe.step.l2)
        return loss, gradient[self._places].astype(np.float64)


def lbfgs(run: Run) -> Ending:
    objective, recipe = Objective(run), run.recipe
    accepted, ending = objective.position(), None

    def after_iteration(intermediate_result: OptimizeResult) -> None:
        nonlocal accepted, ending
        accepted = intermediate_result.x.copy()
        ending = run.finish_epoch(run.reported(intermediate_result.fun), bool(run.problem.monitor))
        if ending:
            raise StopIteration

    options = {"maxfun": recipe.max_fun, "maxiter": recipe.max_iter, "gtol": recipe.tol}
    try:
        result = minimize(
            objective, accepted, method="L-BFGS-B", jac=True, callback=after_iteration, options=options
        )
    finally:
        objective.move_to(accepted)
    if not run.epochs:
        loss = objective(accepted)[0]
        if not isfinite(loss):
            return Ending.DIVERGED
        run.learner.history.loss.append(run.reported(loss))
    return ending or {0: Ending.CONVERGED, 1: Ending.OUT_OF_ITERATIONS}.get(result.status, Ending.STUCK)
