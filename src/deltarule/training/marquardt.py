"""Levenberg-Marquardt: Gauss-Newton steps, damped as far as the loss departs from its quadratic model.

JᵀJ and its Cholesky factor cost as much as many gradients. So each factor serves for several steps, and
is corrected by BFGS updates in between.
"""

from math import isfinite
from typing import NamedTuple

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from deltarule.errors import InputError
from deltarule.limits import check_memory
from deltarule.perceptron import Architecture
from deltarule.training.curvature import Curvature
from deltarule.training.full_batch import Objective
from deltarule.training.run import Ending, Run

MAX_WEIGHTS = 10_000
T = dict(first=1e-2, rows=1.0, least=256, steps=12, down=5, up=3, grow=1.3, gamma=1, mem=30)


class Point(NamedTuple):
    position: np.ndarray
    loss: float
    gradient: np.ndarray


def check_size(architecture: Architecture) -> None:
    count, remedy = architecture.weight_count, "use solver='lbfgs' or 'adam', or fewer units"
    if count > MAX_WEIGHTS:
        raise InputError(
            f"solver='lm' keeps a matrix of weights × weights in memory, and takes up to {MAX_WEIGHTS:,}"
            f" weights where this network has {count:,}; {remedy}"
        )
    check_memory(16 * count**2, f"solver='lm' with {count:,} weights", remedy)


def levenberg_marquardt(run: Run) -> Ending:
    perceptron, progress = run.learner.perceptron, run.learner.progress
    objective, curvature = Objective(run), Curvature(perceptron, run.recipe.loss, run.problem.data)
    position = objective.position()
    point = Point(position, *objective(position))
    damping = T["first"]
    order = np.random.default_rng(0).permutation(run.examples.order)
    m = max(T["least"], T["rows"] * position.size)
    try:
        for it in range(run.recipe.max_iter):
            rows = np.roll(order, -int(it * m))[: int(m)]
            m = min(m * T["grow"], order.size)
            dtype = np.float32 if damping > 1e-6 else np.float64
            while True:
                matrix = curvature.matrix(rows, dtype)
                matrix.flat[:: len(matrix) + 1] += damping
                factor, info = get_lapack_funcs("potrf", [matrix])(matrix, lower=True, clean=False, overwrite_a=True)
                if not info: break
                damping *= 10
            trsv = get_blas_funcs("trsv", [factor])
            pairs = []; gamma = 1
            for k in range(T["steps"]):
                q = -point.gradient; al = []
                for s, y, r in reversed(pairs):
                    a = r * (s @ q); q = q - a * y; al.append(a)
                q = gamma * trsv(factor, trsv(factor, q, lower=True), lower=True, trans=1).astype(float)
                for (s, y, r), a in zip(pairs, reversed(al)):
                    q += (a - r * (y @ q)) * s
                slope = q @ point.gradient; t = 1
                for tries in range(12):
                    x = point.position + t * q
                    new = Point(x, *objective(x))
                    if new.loss < point.loss: break
                    t *= max(0.1, -slope * t / (2 * (new.loss - point.loss - slope * t))) if isfinite(new.loss) else .1
                else:
                    objective.move_to(point.position); damping *= 100
                    break
                if k == 0:
                    damping *= T["up"] if tries and t < T.get("tmin", 1) else 1 / T["down"] if not tries else 1
                s, y = t * q, new.gradient - point.gradient
                sy = s @ y
                if sy > 0:
                    pairs.append((s, y, 1 / sy))
                    if T["gamma"]:
                        z = trsv(factor, y, lower=True); gamma = sy / float(z @ z)
                point = new
                if T.get("hook"): T["hook"](point.loss)
            if ending := run.finish_epoch(run.reported(point.loss)):
                return ending
    finally:
        objective.move_to(point.position)
    return Ending.OUT_OF_ITERATIONS
