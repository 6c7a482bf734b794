"""Applying a gradient to a span of the parameters."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from deltarule.engine.dense import deltas_of, inputs_of
from deltarule.engine.optimisers import OPTIMISERS
from deltarule.engine.vectors import (
    Cell,
    FloatResult,
    Pointer,
    Value,
    at_most,
    cases,
    now,
    routine,
    spread,
    steps,
    where,
)

# Gives each vector's offset in the parameters, and its gradient.
Gradients = Callable[[], Iterator[tuple[Value, Value]]]


def _apply(w: Pointer, moments: Pointer, span: Any, rule: Any, batch: Any, gradients: Gradients) -> Value:
    """Gives the span's L2 term before the change."""
    firsts, seconds = moments, moments + w.size
    settings = SimpleNamespace(
        **rule._asdict() | {"rate": rule.rate * span.rate, "correction": batch.correction}
    )
    l2, kept = rule.l2 * batch.share * span.penalty, 1 - rule.decay * span.penalty
    squares = Cell(spread(0))
    for optimiser in cases(rule.optimiser, OPTIMISERS.values()):
        for at, gradient in gradients():
            weights = w.load(at)
            change, *remembered = optimiser(
                gradient + l2 * weights, firsts.load(at), seconds.load(at), settings
            )
            w.store(at, kept * weights + change)
            squares.value += weights * weights
            for memory, moment in zip((firsts, seconds), remembered, strict=True):
                if moment is not None:
                    memory.store(at, moment)
    return 0.5 * l2 * squares.value.fold()


@routine
def update(w: Pointer, memory: Any, span: Any, rule: Any, batch: Any) -> FloatResult:
    """By the sum of the shards' gradients."""

    def gradients() -> Iterator[tuple[Value, Value]]:
        for at in steps(span.start, span.stop, now.lanes):
            total = Cell(memory.gradients.load(at))
            for shard in steps(1, batch.shards):
                total.value += memory.gradients.load(shard * w.size + at)
            yield at, total.value

    return _apply(w, memory.moments, span, rule, batch, gradients)


@routine
def update_one(
    w: Pointer, memory: Any, span: Any, rule: Any, batch: Any, layer: Any, rows: Any
) -> FloatResult:
    """For a batch of one row, whose gradient x·δ is quicker to compute than to store. A bias has x = 1."""
    x, deltas = inputs_of(layer, rows).start, deltas_of(layer, rows).start

    def gradients() -> Iterator[tuple[Value, Value]]:
        source = Cell(span.row)
        for start in steps(span.start, span.stop, layer.stride):
            factor = spread(where(source.value < layer.inputs, x[at_most(source.value, layer.inputs - 1)], 1))
            source.value += 1
            for unit in steps(0, layer.columns, now.lanes):
                yield start + unit, factor * deltas.load(unit)

    return _apply(w, memory.moments, span, rule, batch, gradients)
