"""Applying a gradient to a block of the parameters."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from deltarule.engine.dense import deltas_of, inputs_of
from deltarule.engine.optimisers import OPTIMISERS
from deltarule.engine.vectors import (
    CACHE_LINE,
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

# For a span, gives each vector's offset in the parameters, and its gradient.
Gradients = Callable[[Any], Iterator[tuple[Value, Value]]]


def _read_ahead(memory: Pointer, at: Value, to_write: bool = False) -> Value:
    """The vector at `at`. It also asks for a later one, which another core may hold."""
    memory.prefetch(at + 32 * CACHE_LINE // now.dtype.itemsize, to_write)
    return memory.load(at)


def _apply(w: Pointer, job: Any, block: Any, batch: Any, gradients: Gradients) -> Value:
    """Gives the block's L2 term before the change."""
    rule, penalty = job.rule, Cell(spread(0))
    firsts, seconds = job.memory.moments, job.memory.moments + w.size
    for optimiser in cases(rule.optimiser, OPTIMISERS.values()):
        for span in map(job.plan.spans, steps(block.first_span, block.last_span)):
            settings = SimpleNamespace(
                **rule._asdict() | {"rate": rule.rate * span.rate, "correction": batch.correction}
            )
            l2, kept = rule.l2 * batch.share * span.penalty, 1 - rule.decay * span.penalty
            squares = Cell(spread(0))
            for at, gradient in gradients(span):
                weights = _read_ahead(w, at, to_write=True)
                change, *remembered = optimiser(
                    gradient + l2 * weights, firsts.load(at), seconds.load(at), settings
                )
                w.store(at, kept * weights + change)
                squares.value += weights * weights
                for memory, moment in zip((firsts, seconds), remembered, strict=True):
                    if moment is not None:
                        memory.store(at, moment)
            penalty.value += l2 * squares.value
    return 0.5 * penalty.value.fold()


@routine
def update(w: Pointer, job: Any, block: Any, batch: Any) -> FloatResult:
    """By the sum of the shards' gradients."""

    def gradients(span: Any) -> Iterator[tuple[Value, Value]]:
        for at in steps(span.start, span.stop, now.lanes):
            total = Cell(_read_ahead(job.memory.gradients, at))
            for shard in steps(1, batch.shards):
                total.value += _read_ahead(job.memory.gradients, shard * w.size + at)
            yield at, total.value

    return _apply(w, job, block, batch, gradients)


@routine
def update_one(w: Pointer, job: Any, block: Any, batch: Any, layer: Any, rows: Any) -> FloatResult:
    """For a batch of one row, whose gradient x·δ is quicker to compute than to store. A bias has x = 1."""
    x, deltas = inputs_of(layer, rows).start, deltas_of(layer, rows).start

    def gradients(span: Any) -> Iterator[tuple[Value, Value]]:
        source = Cell(span.row)
        for start in steps(span.start, span.stop, layer.stride):
            factor = spread(where(source.value < layer.inputs, x[at_most(source.value, layer.inputs - 1)], 1))
            source.value += 1
            for unit in steps(0, layer.columns, now.lanes):
                yield start + unit, factor * deltas.load(unit)

    return _apply(w, job, block, batch, gradients)
