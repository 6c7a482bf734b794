"""Backpropagation over batches of examples, on one thread or several."""

from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple

import numpy as np

from deltarule.engine.compiling import Doubles, Integers, Kernel, Reals, compiled
from deltarule.engine.dense import (
    bias_gradient,
    deltas_of,
    outputs_of,
    pass_back,
    pass_back_one,
    weight_gradient,
)
from deltarule.engine.embedding import embedding_gradient
from deltarule.engine.forward import forward
from deltarule.engine.functions import scrambled
from deltarule.engine.inputs import example, sparse_gradient
from deltarule.engine.layout import BLOCK, EMBEDDING, SPAN, Net, Rows, Source
from deltarule.engine.losses import LOSSES, softmax_cross_entropy
from deltarule.engine.optimisers import OPTIMISERS
from deltarule.engine.processor import claim, flush_denormals, meet, restore_mode
from deltarule.engine.vectors import (
    Cell,
    FloatResult,
    Pointer,
    Value,
    cases,
    first_lanes,
    now,
    routine,
    spread,
    steps,
    when,
    where,
)

MEASURE_ONLY = -1
PENALTY_SPACING = 8  # a cache line for each block's sum


class Examples(NamedTuple):
    source: Source
    targets: Reals
    weights: Reals  # empty if all are 1
    order: Integers
    losses: Reals  # written: each example's weighted loss, in that order


class Rule(NamedTuple):
    loss: int
    loss_shape: float
    optimiser: int  # or MEASURE_ONLY
    rate: float
    momentum: float
    beta_2: float
    epsilon: float
    l2: float
    decay: float
    dropout: float
    seed: int
    steps_taken: int


class Plan(NamedTuple):
    """How a step is cut into tasks. A batch passes through the workspace `chunk` rows at a time.

    With several `shards`, a task takes its share of the batch all the way to a gradient of its own, and the
    update sums those in order. That suits few weights. With one, tasks share out first a chunk's rows and
    then the blocks of the gradient. Neither makes a sum depend on the number of threads.
    """

    batch: int
    chunk: int
    shards: int
    row_tasks: int
    blocks: Annotated[np.ndarray, BLOCK]
    spans: Annotated[np.ndarray, SPAN]


class Memory(NamedTuple):
    moments: Reals  # the optimiser's two values for each parameter, one vector after the other
    gradients: Reals  # one vector for each shard
    work: Reals
    penalties: Doubles  # written: each block's part of the L2 term, summed over the examples


@routine
def _output_deltas(
    data: Any, layer: SimpleNamespace, rows: Any, rule: Any, share: Value, batch: Value
) -> None:
    """δ = ∂E/∂u of the output units, weighted so that the sum over a batch is its weighted mean."""
    outputs, deltas, units = outputs_of(layer, rows), deltas_of(layer, rows), layer.units
    for loss in cases(rule.loss, [*LOSSES.values(), None]):
        for row in steps(0, rows.count):
            number, u, delta = example(rows, row), outputs.row(row), deltas.row(row)
            weight = Cell(share.to(now.real))
            with when(data.weights.size > 0):
                weight.value *= data.weights[number]
            if loss is None:
                error = softmax_cross_entropy(u, data.targets[number], delta, units, weight.value)
            else:
                errors = Cell(spread(0))
                for unit in steps(0, units, now.lanes):
                    t = data.targets.load(number * units + unit, units - unit)
                    each, slope = loss(u.load(unit), t, spread(rule.loss_shape))
                    errors.value += where(first_lanes(units - unit), each, 0)
                    delta.store(unit, where(first_lanes(units - unit), slope * weight.value, 0))
                error = errors.value.fold()
            data.losses[rows.position + row] = error * (weight.value * batch)


@routine
def _update(w: Pointer, memory: Any, span: Any, shards: Value, rule: Any, l2: Value, c: Value) -> FloatResult:
    """Change the span's parameters, and give the sum of the squares that they had."""
    firsts, seconds = memory.moments, memory.moments + w.size
    settings = SimpleNamespace(**rule._asdict() | {"rate": rule.rate * span.rate, "correction": c})
    kept, squares = 1 - rule.decay * span.penalty, Cell(spread(0))
    for optimiser in cases(rule.optimiser, OPTIMISERS.values()):
        for at in steps(span.start, span.stop, now.lanes):
            weights = w.load(at)
            gradient = Cell(memory.gradients.load(at) + (l2 * span.penalty) * weights)
            for shard in steps(1, shards):
                gradient.value += memory.gradients.load(shard * w.size + at)
            change, *remembered = optimiser(gradient.value, firsts.load(at), seconds.load(at), settings)
            w.store(at, kept * weights + change)
            squares.value += weights * weights
            for moments, moment in zip((firsts, seconds), remembered, strict=True):
                if moment is not None:
                    moments.store(at, moment)
    return squares.value.fold() * span.penalty


@compiled
def _backpropagate(
    net: Net, data: Examples, rows: Rows, rule: Rule, share: float, batch: int, scratch: np.ndarray
) -> None:
    learning, last = rule.optimiser != MEASURE_ONLY, net.layers.size - 1
    forward(net, data.source, rows, learning, rule.dropout, rule.seed)
    _output_deltas(data, net.layers[last], rows, rule, share, batch)
    for index in range(last if learning else 0, 0, -1):
        if rows.count == 1:
            pass_back_one(net, net.layers[index], net.layers[index - 1], rows)
        else:
            pass_back(net, net.layers[index], net.layers[index - 1], rows, scratch)


@compiled
def _gradient(out: np.ndarray, net: Net, source: Source, block: Any, rows: Rows, adding: bool) -> None:
    layer = net.layers[block.layer]
    if layer.kind == EMBEDDING:
        embedding_gradient(out, net, layer, net.layers[1].weights, rows, adding)
        return
    if block.layer == 0 and source.starts.size:
        sparse_gradient(out, layer, block, source, rows, adding)
    else:
        weight_gradient(out, layer, block, rows, adding)
    if block.last == layer.inputs:
        bias_gradient(out, layer, rows, adding)


@compiled
def _total_weight(data: Examples, start: int, stop: int) -> float:
    total = 0.0
    for position in range(start, stop if data.weights.size else start):
        total += data.weights[data.order[position]]
    return total if data.weights.size else float(stop - start)


@Kernel
def learn(
    net: Net,
    data: Examples,
    rule: Rule,
    plan: Plan,
    memory: Memory,
    start: int,
    stop: int,
    board: Integers,
    scratch: Reals,
    thread: int,
) -> None:
    """Take a step for each batch of `data.order[start:stop]`. Threads that share a `board` share the work."""
    mode = flush_denormals()
    size, capacity = net.parameters.size, plan.chunk * plan.shards
    learning, sharded = rule.optimiser != MEASURE_ONLY, plan.shards > 1
    # The powers of β₁ and β₂ in Adam's correction.
    first_power = rule.momentum ** float(rule.steps_taken)
    second_power = rule.beta_2 ** float(rule.steps_taken)
    earlier = 0
    for batch_start in range(start, stop, plan.batch):
        batch = min(plan.batch, stop - batch_start)
        total = _total_weight(data, batch_start, batch_start + batch)
        share = 1 / total if total > 0 else 0.0
        first_power *= rule.momentum
        second_power *= rule.beta_2
        correction = np.sqrt(1 - second_power) / (1 - first_power) if first_power < 1 else 1.0
        shards = min(plan.shards, batch)
        for done in range(0, batch, batch if sharded else plan.chunk):
            position = batch_start + done
            count = batch if sharded else min(plan.chunk, batch - done)

            tasks, finished = shards if sharded else max(1, min(plan.row_tasks, count // 4)), 0
            while finished < tasks:
                task = claim(board, thread, earlier, tasks)
                if task < 0:
                    break
                low, high = count * task // tasks, count * (task + 1) // tasks
                for at in range(low, high, plan.chunk):
                    first = task * plan.chunk if sharded else at
                    rows = Rows(
                        memory.work, capacity, first, min(plan.chunk, high - at), data.order, position + at
                    )
                    _backpropagate(net, data, rows, rule, share, batch, scratch)
                    for index in range(plan.blocks.size if sharded and learning else 0):
                        own = memory.gradients[task * size :]
                        _gradient(own, net, data.source, plan.blocks[index], rows, at > low)
                finished += 1
            earlier += tasks
            meet(board, finished, earlier)

            tasks, finished = plan.blocks.size if learning else 0, 0
            while finished < tasks:
                task = claim(board, thread, earlier, tasks)
                if task < 0:
                    break
                block = plan.blocks[task]
                if not sharded:
                    rows = Rows(memory.work, capacity, 0, count, data.order, position)
                    _gradient(memory.gradients, net, data.source, block, rows, done > 0)
                if done + count == batch:
                    l2 = rule.l2 * share
                    for index in range(block.first_span, block.last_span):
                        squares = _update(
                            net.parameters, memory, plan.spans[index], shards, rule, l2, correction
                        )
                        memory.penalties[task * PENALTY_SPACING] += 0.5 * l2 * squares * batch
                finished += 1
            earlier += tasks
            meet(board, finished, earlier)
    restore_mode(mode)


@routine
def _shuffle(order: Pointer, seed: Value) -> None:
    stream = scrambled(seed + 1)
    for last in steps(0, order.size):
        pick = ((scrambled(stream + last) >> 32) * (last + 1)) >> 32
        order[last] = order[pick]
        order[pick] = last


@Kernel
def shuffle(order: Integers, seed: int) -> None:
    """Fill `order` with 0, 1, 2, … in the random order that the seed stands for (Fisher and Yates)."""
    _shuffle(order, seed)
