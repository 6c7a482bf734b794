"""A new network for a table: its shape, its first weights and its parameter groups."""

import numpy as np

from deltarule.engine.embedding import LOOKUP_WIDTH
from deltarule.engine.losses import Loss
from deltarule.model.perceptron import Architecture, Embedding, Lookup, Perceptron
from deltarule.tabular.ensemble.preparation import Layout
from deltarule.tabular.ensemble.recipe import Design
from deltarule.training.trainer import Batching, Data, ParameterGroup, Trainer

_MOST_NUMBERS_WITH_SINES = 256
_SLOWEST = 0.1  # frequency


def architecture_of(layout: Layout, design: Design, outputs: int, output: str) -> Architecture:
    """`output` is the last layer's activation."""
    (effort, variant), numbers = design, layout.numbers
    few = len(numbers) <= _MOST_NUMBERS_WITH_SINES
    tables = [
        Lookup(index, len(counts)) for index, counts in layout.codes for _ in range(1 + (len(counts) > 5))
    ]
    lookups = (*(layout.bins if variant.binned and few else ()), *tables)
    embedding = Embedding(numbers.stop, len(numbers), variant.frequencies * few, lookups, numbers.start)
    sizes = embedding.units, *[effort.width] * effort.depth, outputs
    return Architecture(sizes, (*["mish"] * effort.depth, output), embedding)


def cost_of_a_row(layout: Layout, design: Design) -> int:
    """Roughly, in multiplications."""
    sizes = architecture_of(layout, design, 1, "identity").sizes
    return (design.effort.width + 16) * (sum(sizes) + 16)


def new_network(
    architecture: Architecture,
    layout: Layout,
    design: Design,
    sample: np.ndarray,
    random: np.random.Generator,
) -> Perceptron:
    """`sample` is a few hundred rows of inputs. The output layer is zero."""
    perceptron, embedding = Perceptron(architecture, np.float32), architecture.embedding
    assert embedding
    views, counts = perceptron.views(), dict(layout.codes)
    views["scales"][:] = 1
    frequencies = np.geomspace(_SLOWEST, design.variant.top_frequency, embedding.n_frequencies)[:, None]
    is_sharp = np.isin(layout.numbers, [lookup.column for lookup in layout.bins])
    views["frequencies"][:] = random.normal(0, np.where(is_sharp, frequencies, _SLOWEST))
    views["phases"][:] = random.random(views["phases"].shape)
    views["amplitudes"][:] = (
        random.uniform(-1, 1, views["amplitudes"].shape) / max(1, len(frequencies)) ** 0.5
    )
    tables = [
        _level_table(counts[lookup.column], random)
        if lookup.column in counts
        else _smooth_curves(lookup.rows)
        for lookup in embedding.lookups
    ]
    views["tables"][:] = np.concatenate([np.empty((0, LOOKUP_WIDTH)), *tables])
    _start_hidden_layers(perceptron, sample, random)
    return perceptron


def parameter_groups(perceptron: Perceptron) -> dict[str, ParameterGroup]:
    """A dense layer's rate falls with the root of its fan-in, so that all layers move their outputs alike."""
    groups = {
        "scales": (3, 3),
        "frequencies": (0.1, 0.1),
        "phases": (0.1, 0),
        "amplitudes": (0.1, 0.1),
        "tables": (0.1, 1),
    }
    for index, weights in enumerate(perceptron.weights):
        groups |= {f"weights.{index}": (len(weights) ** -0.5, 1), f"biases.{index}": (0.1, 0)}
    return {name: ParameterGroup(*factors) for name, factors in groups.items()}


def _level_table(counts: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A rare level starts near zero, like an unknown one, and moves only as far as its rows push it."""
    return random.normal(0, 0.5, (len(counts), LOOKUP_WIDTH)) * (counts / (counts + 20))[:, None]


def _smooth_curves(rows: int) -> np.ndarray:
    return np.cos(np.pi * np.linspace(0, 1, rows)[:, None] * [1, 2, 3, 4]) * [0.7, 0.35, 0.21, 0.14]


def _start_hidden_layers(perceptron: Perceptron, sample: np.ndarray, random: np.random.Generator) -> None:
    """Each unit's net input gets unit variance on the sample, and bends among its rows."""
    meter = Trainer(perceptron, Loss("given"), Batching(len(sample), alone=True, whole=True))
    examples = meter.examples(Data(sample, np.zeros((len(sample), perceptron.architecture.sizes[-1]))))
    for index, (weights, biases) in enumerate(zip(perceptron.weights[:-1], perceptron.biases, strict=False)):
        weights[:] = random.standard_normal(weights.shape, np.float32)
        meter.measure(examples)
        u = meter.layer_values(len(sample))[index + 1][0] @ weights
        spread = np.maximum(u.std(axis=0), 0.1)
        weights /= spread
        biases[:] = -np.take_along_axis(u, random.integers(len(u), size=(3, u.shape[1])), 0).mean(0) / spread
