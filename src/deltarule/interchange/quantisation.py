"""Choosing the integers that stand for a model. A value's `step` is what its integer counts."""

from math import tau
from typing import NamedTuple

import numpy as np

from deltarule.engine.embedding import LOOKUP_WIDTH
from deltarule.interchange import integers
from deltarule.interchange.integers import (
    LARGEST_FIELD,
    ONE,
    ColumnTable,
    Curve,
    IntegerActivation,
    IntegerLayer,
    IntegerModel,
    IntegerNetwork,
    IntegerScale,
)
from deltarule.interchange.interface import ARRAY_INPUT, Field, Interface, Rows
from deltarule.interchange.pruning import LiveNetwork, pruned
from deltarule.model.dense import DenseLayer, activate, perceptron_of
from deltarule.model.encoding import PROJECTION_BOUND
from deltarule.model.linear import Affine
from deltarule.model.perceptron import Perceptron
from deltarule.model.steps import Formula, Program
from deltarule.support.errors import InputError

# The largest value on the calibration rows is at most this. More gives finer steps, and less room above it.
_LARGEST_SEEN, _LARGEST_INPUT = 2_048, 8_192
_MOST_SAMPLES = 20_000  # of one column's features, unless it has more knots
# The error allowed in a column's table, in steps of a typical input of the layer. More makes it smaller.
_TABLE_TOLERANCE = 1.0
_MOST_COMPENSATED_INPUTS = 256  # up to which any 8-bit weights leave room in a 32-bit sum
_FINEST_STEP = 2**-11  # of the input of a curve
_CURVE_SPACING, _CURVE_END = 1 / 8, 12  # beyond the end, every activation but eᵘ is straight


class _Sampled(NamedTuple):
    """A feature's values: at each code of its column, or along a grid of integers and last if missing."""

    column: int
    grid: np.ndarray
    values: np.ndarray


def quantise(interface: Interface, rows: Rows) -> IntegerModel:
    """The steps of the inputs and of each layer are chosen so that the values on `rows` fit."""
    model = interface.model
    for field in interface.read:
        if field.column.kind in ("date", "text"):
            raise InputError(
                f'int8 cannot hold the {field.column.kind} column "{field.name}"; export in floating point,'
                " or train without that column"
            )
    if interface.fields:
        inputs = IntegerScale(*np.array([_field_scaling(field) for field in interface.fields]).T)
    else:
        inputs = _array_scaling(model.members[0], rows[ARRAY_INPUT])
    columns = integers.columns_of(interface, integers.as_integers(interface, inputs, rows))
    samples = _sampled_features(interface, inputs)
    encoding, projection, time = model.encoding, None, None
    if encoding and encoding.projection:
        projection, step = _network(_as_network(encoding.projection), inputs, samples, columns, bits=0)
        columns, grid = np.hstack([columns, projection(columns)]), np.arange(-ONE, ONE + 1, 16)
        values = (grid * step).clip(-PROJECTION_BOUND, PROJECTION_BOUND)
        places = range(len(interface.read), columns.shape[1])
        samples += [_Sampled(column, grid, np.append(values, 0)) for column in places]
    found = [_network(each, inputs, samples, columns) for each in interface.networks]
    networks = [network for network, _ in found]
    steps = [step * each.share for (_, step), each in zip(found, interface.networks, strict=True)]
    total = np.sum([each(columns) * step for each, step in zip(networks, steps, strict=True)], axis=0)
    if encoding and encoding.trend:
        time, time_step = _network(_as_network(encoding.trend.time), inputs, samples, columns)
        slopes, step = _network(_as_network(encoding.trend.slopes), inputs, samples, columns)
        networks, steps = [*networks, slopes], [*steps, time_step * step * ONE / 2]
        total = total + time(columns) * slopes(columns) * time_step * step

    decoding, ones = model.decoding, np.ones(interface.outputs)
    shift = 0 * ones if decoding.shift is None else decoding.shift
    scale = ones if decoding.scale is None else decoding.scale
    step, link = sum(steps), None
    if decoding.log_link:
        power, sum_step, step = _activation("exponential", total, step)
    output_scale = 1 / _power_of_two(step * scale * (1 - 1e-9))
    per_unit = scale * output_scale * ONE
    if decoding.log_link:
        assert power.curve
        link, per_unit = (power.curve, _whole(step * per_unit)), ones * ONE / sum_step
    offset = np.where(abs(shift) * output_scale < LARGEST_FIELD, 0, shift)
    floor, weights = decoding.floor, decoding.decision_weights
    if floor is not None:
        floor = _whole(np.maximum((floor - offset) * output_scale, -2 * LARGEST_FIELD))
    return IntegerModel(
        interface,
        inputs,
        IntegerScale(offset, output_scale),
        projection,
        time,
        networks,
        shares=[_whole(each * per_unit) for each in steps],
        link=link,
        centres=_whole((shift - offset) * output_scale),
        floor=floor,
        decision_weights=None if weights is None else _whole(weights / weights.max() * ONE),
    )


def _as_network(affine: Affine) -> LiveNetwork:
    return pruned(perceptron_of([DenseLayer(affine.weights, affine.biases)]), 1)


def _array_scaling(member: Perceptron, X: np.ndarray) -> IntegerScale:
    """An input with large weights gets fine steps, so that every input's weights fill their 8 bits."""
    low, high = X.min(axis=0).astype(float), X.max(axis=0).astype(float)
    is_scaled = (member.scale != 1) & (member.scale != 0)
    width = np.maximum(high - low, np.divide(1, abs(member.scale), out=0 * low, where=is_scaled))
    offset = np.where(abs(low + high) > 4 * width, (low + high) / 2, 0)
    reach = np.maximum(np.maximum(abs(low - offset), abs(high - offset)), width / 2)
    reach[reach == 0] = 1
    influence = np.maximum(abs(member.weights[0]).max(axis=1) * abs(member.scale) * reach, 1e-30)
    step = _power_of_two(reach / np.maximum(_LARGEST_INPUT * influence / influence.max(), 64))
    return IntegerScale(np.rint(offset / step) * step, 1 / step)


def _field_scaling(field: Field) -> tuple[float, float]:
    """The smallest power of ten that tells the field's knots well apart, if 32 bits allow."""
    if field.levels or not field.read or field.column.kind == "boolean":
        return 0, 1
    low, high = field.reading.low, field.reading.high
    offset = float(f"{low:.12g}") if abs(low) > 1_000 * (high - low) else 0
    finest = np.floor(np.log10(LARGEST_FIELD / 10 / max(abs(low - offset), abs(high - offset), 1e-30)))
    return offset, 10 ** min(finest, np.ceil(np.log10(32 / np.diff(field.knots()).min(initial=32))))


def _sampled_features(interface: Interface, inputs: IntegerScale) -> list[_Sampled]:
    samples: dict[int, _Sampled] = {}
    scalings = zip(interface.fields, *inputs, strict=False)
    for column, (field, offset, scale) in enumerate(each for each in scalings if each[0].read):
        if field.levels:
            grid, x = np.empty(0, int), np.arange(max([*field.levels.codes, field.levels.missing]) + 1.0)
        else:
            knots = ((field.knots() - offset) * scale).clip(-LARGEST_FIELD, LARGEST_FIELD)
            parts = int(np.clip(_MOST_SAMPLES // len(knots), 1, 16))
            grid = _whole(np.interp(np.arange(parts * len(knots)) / parts, np.arange(len(knots)), knots))
            grid = np.union1d(grid, [grid[0] - 1])
            x = np.append(offset + grid / scale, np.nan)
        values = Program([Formula(feature.steps) for feature in field.features.values()])(x[None]).T
        samples |= {place: _Sampled(column, grid, y) for place, y in zip(field.features, values, strict=True)}
    return [samples[place] for place in sorted(samples)]


def _network(
    network: LiveNetwork, inputs: IntegerScale, samples: list[_Sampled], columns: np.ndarray, bits: int = 4
) -> tuple[IntegerNetwork, float]:
    """The network in integers, and the step of its outputs. Its tables drop `bits` of their 12 bits.

    A projection's drop none, since it takes small differences of nearly equal columns.
    """
    member = network.perceptron
    weights, biases = [each.astype(float) for each in member.weights], list(member.biases)
    tables: list[ColumnTable] = []
    if samples:
        tables, units, steps = _tables(network, samples, bits)
        x, weights[0] = np.hstack([each(columns[:, each.column]) for each in tables]), weights[0][units]
    else:
        biases[0] = biases[0] + (inputs.offset - member.shift) * member.scale @ weights[0]
        x, steps = columns, member.scale / inputs.scale
    layers = []
    for w, b, name in zip(weights, biases, member.architecture.activations, strict=True):
        layer, step = _layer(w * steps[:, None], b, name, x)
        layers.append(layer)
        x, steps = layer(x), np.full(len(b), step)
    return IntegerNetwork(tables, layers), step


def _layer(w: np.ndarray, b: np.ndarray, name: str, x: np.ndarray) -> tuple[IntegerLayer, float]:
    """The layer for the integer inputs x, and the step of its outputs."""
    u = x @ w + b
    # No sum can overflow, whatever the 16-bit inputs. Rounding may add half a step to each weight.
    no_overflow = (2**15 * abs(w).sum(axis=0) + abs(b) + abs(u).max()) / 2**30 * 1.05
    sum_steps = np.maximum(abs(w).max(axis=0) / 127, no_overflow)
    activation, u_step, output_step = _activation(name, u, max(2.1 * sum_steps.max(), 1e-30))
    fractions, exponents = np.frexp(np.maximum(sum_steps / u_step, 2.0**-29))
    multipliers = np.ceil(128 * fractions)
    sum_steps = u_step * np.ldexp(multipliers / 128, exponents)
    weights = _rounded(w / sum_steps, x)
    # The biases make up for the mean error of the rounded weights, and for shifts that round down.
    biases = _whole((b + x.mean(axis=0) @ (w - weights * sum_steps) + u_step / 2) / sum_steps)
    return IntegerLayer(weights.T, biases, -exponents, _whole(multipliers), name, activation), output_step


def _rounded(weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Each input's rounding error moves the later inputs' weights, so that the sums on x change the least.

    This is the update of GPTQ (Frantar and others, 2022). The fewer the rows, the less it trusts them.
    """
    if len(weights) > _MOST_COMPENSATED_INPUTS:
        return _whole(weights)
    covariance = np.atleast_2d(np.cov(x.T, bias=True))
    damping = np.diag(0.1 * len(weights) / len(x) * covariance.diagonal() + 1)
    factor = np.linalg.cholesky(np.linalg.inv(covariance + damping))
    for i, column in enumerate(factor.T):
        weights = weights - np.outer(column / column[i], weights[i] - np.rint(weights[i]).clip(-127, 127))
    return _whole(weights)


def _activation(name: str, u: np.ndarray, finest: float) -> tuple[IntegerActivation, float, float]:
    """The activation, and the steps of its input and of its output. It is sampled from the engine's."""
    function = {"softmax": "exponential", "binary": "logistic"}.get(name, name)
    ends = activate(function, np.array([-2.0, -1, 1, 2]) * _CURVE_END, np.float32)
    below, above = (0, 0) if function == "exponential" else (np.diff(ends)[::2] / _CURVE_END).round(4)
    levels_off = not above and function != "exponential"
    step = float(_power_of_two(max(finest, 2**-10 if levels_off else abs(u).max() / _LARGEST_SEEN)))
    lines = IntegerActivation(round(below * ONE), round(above * ONE))
    if name == "step":
        return lines._replace(curve=Curve(np.array([0, ONE]), 0, 0)), step, 1 / ONE
    spacing = max(_CURVE_SPACING, step)
    top = {"softmax": 0, "exponential": min(u.max() + 1, 80)}.get(name, _CURVE_END)
    points = spacing * (np.ceil(top / spacing) - np.arange(np.ceil(2 * _CURVE_END / spacing) + 1)[::-1])
    rest = activate(function, points, np.float32) - points * np.where(points > 0, above, below)
    # A curve beside straight lines has the same table in every layer, and is shifted to the layer's step.
    curve_step = _FINEST_STEP if above else float(_power_of_two(abs(rest).max() * (1 - 1e-6))) / ONE
    values = _whole(rest / curve_step)
    if not len(moving := np.flatnonzero(np.diff(values))):
        return lines, step, step
    step = max(step, _FINEST_STEP)
    output_step = step if above else curve_step
    curve = Curve(values[moving[0] : moving[-1] + 2], round(points[moving[0]] / step), _bits(spacing / step))
    return lines._replace(curve=curve, shift=_bits(output_step / curve_step)), step, output_step


def _tables(
    network: LiveNetwork, samples: list[_Sampled], bits: int
) -> tuple[list[ColumnTable], list[int], np.ndarray]:
    """A table for each column, the first dense layer's inputs that they give, and the steps of those."""
    by_column: dict[int, dict[int, np.ndarray]] = {}
    for place, feature in enumerate(network.inputs.tolist()):
        if found := _embedded(network.perceptron, place, samples[feature].values):
            by_column.setdefault(samples[feature].column, {}).update(found)
    steps = {
        unit: max(abs(values).max(), 1e-30) / (2_047 >> bits)
        for found in by_column.values()
        for unit, values in found.items()
    }
    strengths = np.linalg.norm(network.perceptron.weights[0], axis=1)
    typical = np.sqrt(np.mean([(step * strengths[unit]) ** 2 for unit, step in steps.items()])) or 1
    grids, tables = {sample.column: sample.grid for sample in samples}, []
    for column, found in by_column.items():
        grid, rows = grids[column], np.column_stack(list(found.values()))
        if len(grid):
            kept = _corners(grid, rows[:-1] * strengths[list(found)] / typical)
            grid, rows = grid[kept], rows[[*kept, -1]]
        tables.append(ColumnTable(column, grid, _whole(rows / [steps[unit] for unit in found]), bits))
    return tables, list(steps), np.array(list(steps.values())) / 2**bits


def _embedded(member: Perceptron, place: int, x: np.ndarray) -> dict[int, np.ndarray]:
    """The inputs of the first dense layer that one feature gives, by their places."""
    x, embedding = (x - member.shift[place]) * member.scale[place], member.architecture.embedding
    if not embedding:
        return {place: x}
    found, views, number = {}, member.views(), place - embedding.first
    if 0 <= number < embedding.numbers:
        found[number] = x * views["scales"][0, number]
        sines = np.sin(tau * (views["frequencies"][:, [number]] * x + views["phases"][:, [number]]))
        if len(sines):
            for k, amplitudes in enumerate(views["amplitudes"][:, number].reshape(-1, len(sines)), 1):
                found[k * embedding.numbers + number] = amplitudes @ sines
    unit, start = embedding.units - LOOKUP_WIDTH * len(embedding.lookups), 0
    for lookup in embedding.lookups:
        for k in range(LOOKUP_WIDTH) if lookup.column == place else ():
            table = views["tables"][start : start + lookup.rows, k]
            found[unit + k] = np.interp(lookup.shift + lookup.scale * x, np.arange(lookup.rows), table)
        unit, start = unit + LOOKUP_WIDTH, start + lookup.rows
    return found


def _corners(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A few of the points, such that straight lines through them pass near all the others."""
    kept = np.array([0, len(x) - 1])
    while True:
        misses = np.max([abs(np.interp(x, x[kept], each[kept]) - each) for each in y.T], axis=0)
        worst = np.repeat(np.maximum.reduceat(misses, kept), np.diff(kept, append=len(x)))
        wanted = np.flatnonzero((misses == worst) & (misses > _TABLE_TOLERANCE))
        if not len(wanted):
            return kept
        kept = np.union1d(kept, wanted)


def _power_of_two(least: np.ndarray | float) -> np.ndarray:
    return np.exp2(np.ceil(np.log2(least)))


def _bits(power_of_two: float) -> int:
    return round(np.log2(power_of_two))


def _whole(values: np.ndarray) -> np.ndarray:
    return np.rint(values).astype(np.int64)
