"""A list of layers over one flat parameter vector."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from deltarule.engine import forward, layout
from deltarule.engine.activations import ACTIVATION_NAMES, ACTIVATIONS
from deltarule.engine.embedding import LOOKUP_WIDTH, PERIODIC_WIDTH
from deltarule.engine.simd.threads import in_parallel, thread_count
from deltarule.engine.simd.tiles import PANEL
from deltarule.engine.simd.vectors import CACHE_LINE
from deltarule.support.errors import InputError
from deltarule.support.limits import MAX_LAYERS, MAX_WEIGHTS, check_memory

_NO_STARTS, _NO_COLUMNS = np.empty(0, np.int64), np.empty(0, np.int32)
_SINGLE, _DOUBLE, _BYTE = map(np.dtype, (np.float32, np.float64, np.uint8))
# In multiplications: the least work that pays for waking a thread, and the most between checks for Ctrl-C.
WORTH_A_THREAD, LONGEST_CALL = 4_000_000, 1_500_000_000
_ROWS_AT_A_TIME = 48
_FITS_IN_CACHE = 1 << 21  # bytes of parameters, up to which predicting by unit is quicker


class Lookup(NamedTuple):
    """A table of `rows` rows, read at position shift + scale·x of an input column."""

    column: int
    rows: int
    shift: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class Embedding:
    """A first layer for the columns of a table. `engine/embedding.py` defines its outputs."""

    inputs: int
    numbers: int
    n_frequencies: int
    lookups: tuple[Lookup, ...] = ()
    first: int = 0

    def __post_init__(self) -> None:
        lookups_fit = all(0 <= lookup.column < self.inputs and lookup.rows > 1 for lookup in self.lookups)
        if not (
            lookups_fit
            and 0 <= self.first <= self.first + self.numbers <= self.inputs
            and self.n_frequencies >= 0
        ):
            raise InputError("the embedding reads columns that it does not have")

    @property
    def units(self) -> int:
        return self.numbers * (1 + PERIODIC_WIDTH if self.n_frequencies else 1) + LOOKUP_WIDTH * len(
            self.lookups
        )

    def shapes(self) -> dict[str, tuple[int, int]]:
        return {
            "scales": (1, self.numbers),
            "frequencies": (self.n_frequencies, self.numbers),
            "phases": (self.n_frequencies, self.numbers),
            "amplitudes": (PERIODIC_WIDTH * self.n_frequencies, self.numbers),
            "tables": (sum(lookup.rows for lookup in self.lookups), LOOKUP_WIDTH),
        }


@dataclass(frozen=True)
class Architecture:
    """The sizes of the dense layers from their inputs on, and each layer's activation."""

    sizes: tuple[int, ...]
    activations: tuple[str, ...]
    embedding: Embedding | None = None

    def __post_init__(self) -> None:
        if len(self.sizes) < 2 or min(self.sizes) < 1 or len(self.activations) != len(self.sizes) - 1:
            raise InputError(f"a network needs inputs, outputs and a unit in every layer, not {self.sizes}")
        if not set(self.activations) <= set(ACTIVATION_NAMES):
            raise InputError(f"the activations must be among {', '.join(ACTIVATION_NAMES)}")
        if not set(self.activations[:-1]) <= set(ACTIVATIONS):
            raise InputError("only the output layer can give probabilities")
        if self.activations[-1] == "binary" and self.sizes[-1] != 1:
            raise InputError("a binary output is one unit")
        if self.embedding and self.embedding.units != self.sizes[0]:
            raise InputError("the embedding does not fit the first dense layer")
        if len(self.activations) > MAX_LAYERS or self.weight_count > MAX_WEIGHTS:
            raise InputError(
                f"a network of {len(self.activations):,} layers and {self.weight_count:,} weights is past the"
                f" limit of {MAX_LAYERS:,} layers and {MAX_WEIGHTS:,} weights; use fewer or smaller layers"
            )

    @property
    def inputs(self) -> int:
        return self.embedding.inputs if self.embedding else self.sizes[0]

    @property
    def outputs(self) -> int:
        """The columns that a prediction has."""
        return 2 if self.activations[-1] == "binary" else self.sizes[-1]

    @property
    def weight_count(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes().values())

    def shapes(self) -> dict[str, tuple[int, int]]:
        """Every matrix of parameters by name, in the order of the flat vector."""
        shapes = self.embedding.shapes() if self.embedding else {}
        for index, (inputs, units) in enumerate(pairwise(self.sizes)):
            shapes |= {f"weights.{index}": (inputs, units), f"biases.{index}": (1, units)}
        return shapes


class Place(NamedTuple):
    """Where a matrix lies in the flat vector."""

    start: int
    stop: int
    rows: int
    columns: int
    stride: int


class Perceptron:
    """An architecture with its parameters, which start at zero.

    The flat vector is laid out for this processor. `views` gives it as plain matrices, and those are what
    files and pickles hold. An input x enters as (x − shift)·scale.
    """

    def __init__(self, architecture: Architecture, dtype: DTypeLike) -> None:
        self.architecture, self.dtype = architecture, np.dtype(dtype)
        self.places = _places(architecture, self.dtype)
        size = _whole_lines(max(place.stop for place in self.places.values()), self.dtype)
        check_memory(size * self.dtype.itemsize, "this network", "use fewer or smaller layers")
        self.parameters = layout.aligned_zeros(size, self.dtype)
        self.layers, self.work_per_row = _layers(architecture, self.places, self.dtype)
        self.cost_per_row = _cost_per_row(architecture, self.dtype)

        embedding = architecture.embedding or Embedding(0, 0, 0)
        lookups = np.zeros(len(embedding.lookups), layout.LOOKUP)
        table = self.places["tables"].start if embedding.lookups else 0
        for index, lookup in enumerate(embedding.lookups):
            lookups[index] = lookup.column, table, lookup.rows, lookup.shift, lookup.scale
            table += lookup.rows * LOOKUP_WIDTH
        shift, scale = np.zeros((2, layout.padded(architecture.inputs, self.dtype)))
        self.shift, self.scale = shift[: architecture.inputs], scale[: architecture.inputs]
        self.scale[:] = 1
        self.net = layout.Net(
            self.parameters,
            self.layers,
            lookups,
            embedding.first,
            embedding.numbers,
            embedding.n_frequencies,
            shift,
            scale,
        )
        self._panel = PANEL * layout.padded(1, self.dtype) if self.parameters.nbytes <= _FITS_IN_CACHE else 0
        transposed_rows = max(self._panel, bool(architecture.embedding))
        self._scratch = layout.scratch_size(self.layers, transposed_rows, self.dtype) + 4 * CACHE_LINE
        self._shape = architecture.inputs, architecture.outputs

    def views(self, flat: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """The parameters, or any vector laid out like them, as writable matrices by name."""
        flat = self.parameters if flat is None else flat
        return {
            name: flat[start : start + rows * stride].reshape(rows, stride)[:, :columns]
            for name, (start, _, rows, columns, stride) in self.places.items()
        }

    @cached_property
    def weights(self) -> list[np.ndarray]:
        """For each dense layer, a view of shape (inputs, units)."""
        return [view for name, view in self.views().items() if name.startswith("weights")]

    @cached_property
    def biases(self) -> list[np.ndarray]:
        return [view[0] for name, view in self.views().items() if name.startswith("biases")]

    def arrays(self) -> dict[str, np.ndarray]:
        """Everything that was learned."""
        return self.views() | {"shift": self.shift, "scale": self.scale}

    @classmethod
    def from_arrays(cls, architecture: Architecture, arrays: Mapping[str, np.ndarray]) -> "Perceptron":
        inputs = (architecture.inputs,)
        for name, shape in {**architecture.shapes(), "shift": inputs, "scale": inputs}.items():
            if (found := arrays[name].shape) != shape:
                raise InputError(f"{name} has the shape {found} where the network needs {shape}")
        dtype = arrays["weights.0"].dtype
        if dtype not in (np.float32, np.float64):
            raise InputError(f"weights must be float32 or float64, not {dtype}")
        perceptron = cls(architecture, dtype)
        for name, view in perceptron.arrays().items():
            view[...] = arrays[name]
        return perceptron

    def __reduce__(self) -> tuple[Any, ...]:
        return Perceptron.from_arrays, (self.architecture, self.arrays())

    def source(self, X: Any) -> layout.Source:
        """A float32 or float64 array, or a SciPy sparse matrix, as the engine reads it."""
        if X.ndim != 2 or X.shape[1] != self._shape[0]:
            raise InputError(f"the network takes rows of {self._shape[0]} inputs, not the shape {X.shape}")
        if isinstance(X, np.ndarray):
            double = X.dtype != _SINGLE
            values = np.ascontiguousarray(X, _DOUBLE if double else None)
            return layout.Source(np.frombuffer(values, _BYTE), double, _NO_STARTS, _NO_COLUMNS)
        X = X.tocsr()
        if X.nnz and not 0 <= X.indices.min() <= X.indices.max() < X.shape[1]:
            raise InputError("the sparse matrix has entries outside its columns")
        if self.shift.any():
            X = _shifted(X, self.shift)
        values = (X.data * self.scale[X.indices]).astype(self.dtype, copy=False)
        if not np.isfinite(values).all():
            raise self._not_finite()
        starts, columns = X.indptr.astype(np.int64), X.indices.astype(np.int32)
        return layout.Source(np.frombuffer(values, _BYTE), False, starts, columns)

    def predict(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """The last layer's outputs. A row's bits do not depend on the other rows or on the threads."""
        source, count = self.source(X), X.shape[0]
        check_memory(count * self._shape[1] * self.dtype.itemsize, "the result", "pass fewer rows at a time")
        outputs = np.empty((count, self._shape[1]), self.dtype)
        out, cost = outputs.ravel(), count * self.cost_per_row
        if cost < 2 * WORTH_A_THREAD:
            self._predict_rows(source, out, 0, count)
        else:
            threads = thread_count(n_jobs)
            shared = min(4 * threads, cost // WORTH_A_THREAD) if threads > 1 else 1
            parts = min(count, max(shared, cost // LONGEST_CALL + 1))
            spans = list(pairwise(count * part // parts for part in range(parts + 1)))
            in_parallel(lambda span: self._predict_rows(source, out, *span), spans, threads)
        return outputs

    def _predict_rows(self, source: layout.Source, out: np.ndarray, start: int, stop: int) -> None:
        panel = 0 if source.starts.size else self._panel
        capacity = min(stop - start or 1, panel or _ROWS_AT_A_TIME)
        work = np.empty(capacity * self.work_per_row + self._scratch, self.dtype)
        if not forward.predict[self.dtype](self.net, source, out, work, capacity, panel, start, stop):
            raise self._not_finite()

    def _not_finite(self) -> InputError:
        return InputError(f"Input X contains NaN, infinity or a value too large for {self.dtype}.")


def _shifted(X: Any, shift: np.ndarray) -> Any:
    """Only the columns that have a shift become dense."""
    from scipy.sparse import csr_array

    columns, count = np.flatnonzero(shift), X.shape[0]
    entries = np.tile(shift[columns], count), np.tile(columns, count), np.arange(count + 1) * len(columns)
    return X - csr_array(entries, X.shape)


def _whole_lines(count: int, dtype: np.dtype) -> int:
    return count + -count % (CACHE_LINE // dtype.itemsize)


def _places(architecture: Architecture, dtype: np.dtype) -> dict[str, Place]:
    places, start = {}, 0
    for name, (rows, columns) in architecture.shapes().items():
        if name.startswith(("weights", "biases")):
            stride = layout.stride_for(columns, dtype)
        else:
            stride = columns if name == "tables" else layout.padded(columns, dtype)
        if name.startswith("weights"):
            start = _whole_lines(start, dtype)
        stop = start + layout.padded(rows * stride, dtype)
        places[name], start = Place(start, stop, rows, columns, stride), stop
    return places


def _layers(architecture: Architecture, places: dict[str, Place], dtype: np.dtype) -> tuple[np.ndarray, int]:
    """The engine's record of each layer, and the workspace that a row needs."""
    described = [
        (layout.DENSE, activation, units, places[f"weights.{index}"].start)
        for index, (activation, units) in enumerate(
            zip(architecture.activations, architecture.sizes[1:], strict=True)
        )
    ]
    if architecture.embedding:
        described.insert(0, (layout.EMBEDDING, "identity", architecture.sizes[0], 0))
    layers = np.zeros(len(described), layout.LAYER)
    inputs, source, source_stride = architecture.inputs, 0, layout.stride_for(architecture.inputs, dtype)
    used = _whole_lines(source_stride, dtype)
    for index, (kind, activation, units, weights) in enumerate(described):
        # An embedding leaves the rest of its last vector undefined, which a narrow layer would read.
        if kind == layout.DENSE and not (index == 1 and architecture.embedding):
            kind = layout.dense_kind(inputs, units, dtype)
        stride = layout.stride_for(units, dtype)
        outputs, deltas = used, used + _whole_lines(stride, dtype)
        shape = inputs, units, layout.padded(units, dtype), stride
        places_used = weights, outputs, deltas, source, source_stride
        layers[index] = kind, ACTIVATION_NAMES.index(activation), *shape, *places_used
        inputs, source, source_stride, used = units, outputs, stride, 2 * deltas - outputs
    return layers, used


def _cost_per_row(architecture: Architecture, dtype: np.dtype) -> int:
    """Roughly the time of a forward pass, counted in float32 multiplications."""
    dense = sum((inputs + 16) * layout.padded(units, dtype) for inputs, units in pairwise(architecture.sizes))
    embedding = architecture.embedding
    sines = 16 * embedding.n_frequencies * embedding.numbers if embedding else 0
    return (dense + sines + 300) * dtype.itemsize // 4
