"""The losses. Each takes an output unit's net input u and its target t, and gives E and ∂E/∂u.

Working from u, not from a probability, keeps them exact at extreme values. `shape` is Huber's width or the
quantile's level.
"""

from collections.abc import Callable

from deltarule.engine.functions import exp, log
from deltarule.engine.vectors import (
    I32,
    Cell,
    Pointer,
    Value,
    at_least,
    at_most,
    first_lanes,
    lane_numbers,
    now,
    spread,
    steps,
    where,
)


def squared_error(u: Value, t: Value, shape: Value) -> tuple[Value, Value]:
    return 0.5 * (u - t) * (u - t), u - t


def absolute_error(u: Value, t: Value, shape: Value) -> tuple[Value, Value]:
    return abs(u - t), where(u > t, 1, where(u < t, -1, 0))


def huber(u: Value, t: Value, shape: Value) -> tuple[Value, Value]:
    slope = at_most(at_least(u - t, -shape), shape)
    return slope * (u - t - 0.5 * slope), slope


def quantile(u: Value, t: Value, shape: Value) -> tuple[Value, Value]:
    slope = where(u > t, 1 - shape, -shape)
    return slope * (u - t), slope


def poisson(u: Value, t: Value, shape: Value) -> tuple[Value, Value]:
    """Half the deviance of the mean eᵘ."""
    mean = exp(u)
    return t * (log(where(t > 0, t, 1)) - u) - t + mean, mean - t


def binary_cross_entropy(u: Value, t: Value, shape: Value) -> tuple[Value, Value]:
    small = exp(-abs(u))
    return at_least(u, 0) - u * t + log(1 + small), where(u < 0, small, 1) / (1 + small) - t


def given(u: Value, t: Value, shape: Value) -> tuple[Value, Value]:
    """E = t·u: passes t back through the network, for Jacobians and input gradients."""
    return t * u, t


LOSSES: dict[str, Callable[[Value, Value, Value], tuple[Value, Value]]] = {
    loss.__name__: loss
    for loss in (squared_error, absolute_error, huber, quantile, poisson, binary_cross_entropy, given)
}
# Softmax cross-entropy takes a whole row, and its target is the number of the class.
LOSS_NAMES = (*LOSSES, "softmax_cross_entropy")


def exponentials(u: Pointer, out: Pointer, units: Value) -> tuple[Value, Value]:
    """The first half of softmax: writes exp(u − max u), and gives max u and the sum."""
    highest = Cell(spread(u[0]))
    for unit in steps(0, units, now.lanes):
        highest.value = at_least(where(first_lanes(units - unit), u.load(unit), highest.value), highest.value)
    top, total = highest.value.fold(at_least), Cell(spread(0))
    for unit in steps(0, units, now.lanes):
        powers = where(first_lanes(units - unit), exp(u.load(unit) - top), 0)
        out.store(unit, powers)
        total.value += powers
    return top, total.value.fold()


def softmax_cross_entropy(u: Pointer, label: Value, deltas: Pointer, units: Value, weight: Value) -> Value:
    """Writes weight·(p − t), and gives E = −ln p of the right class."""
    top, total = exponentials(u, deltas, units)
    right = label.to(I32)
    for unit in steps(0, units, now.lanes):
        is_right = (lane_numbers() + unit).equals(right)
        deltas.store(unit, deltas.load(unit) * (weight / total) - where(is_right, weight, 0))
    return log(total) + (top - u[right])
