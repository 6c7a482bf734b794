"""Training by Adam in float32, beside scikit-learn, PyTorch and JAX, from one row a step to wide layers."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from sklearn import neural_network

import deltarule
from benchmarks.timing import OURS, Result, labelled_rows, race

# Layer sizes, batch, and the batches and epochs of a fit.
SHAPES = [
    ((16, 32, 4), 1, 2000, 8),
    ((4, 8, 3), 32, 400, 24),
    ((16, 32, 32, 4), 32, 400, 16),
    ((20, 100, 2), 200, 64, 24),
    ((37, 75, 45, 5), 50, 250, 12),
    ((54, 128, 128, 7), 128, 100, 12),
    ((784, 256, 128, 10), 128, 100, 4),
    ((128, 512, 512, 512, 10), 256, 50, 2),
]


def results() -> Iterator[Result]:
    for sizes, batch, batches, epochs in SHAPES:
        X, y = labelled_rows(batch * batches, sizes[0], sizes[-1], np.float32)
        fits = {name: make(X, y, sizes, batch, epochs) for name, make in _MAKERS.items()}
        yield race(f"{'-'.join(map(str, sizes))}, batch {batch}", fits, rounds=2)


def _estimator(kind: type) -> Callable[..., Callable[[], object]]:
    def make(
        X: np.ndarray, y: np.ndarray, sizes: tuple[int, ...], batch: int, epochs: int
    ) -> Callable[[], object]:
        settings = {"batch_size": batch, "max_iter": epochs, "n_iter_no_change": epochs, "alpha": 0}
        return lambda: kind(sizes[1:-1], **settings).fit(X, y)

    return make


def _pytorch(
    X: np.ndarray, y: np.ndarray, sizes: tuple[int, ...], batch: int, epochs: int
) -> Callable[[], object]:
    import torch

    inputs, labels = torch.as_tensor(X), torch.as_tensor(y)

    def fit() -> None:
        layers = torch.nn.ModuleList(torch.nn.Linear(*shape) for shape in pairwise(sizes))
        optimiser = torch.optim.Adam(layers.parameters(), fused=True)
        for _ in range(epochs):
            for chosen in torch.randperm(len(X)).view(-1, batch):
                values = layers[0](inputs[chosen])
                for layer in layers[1:]:
                    values = layer(values.relu())
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(values, labels[chosen]).backward()
                optimiser.step()

    return fit


def _jax(
    X: np.ndarray, y: np.ndarray, sizes: tuple[int, ...], batch: int, epochs: int
) -> Callable[[], object]:
    """Each epoch is a single compiled call, which is JAX's fastest form."""
    import jax
    import optax

    optimiser, random = optax.adam(0.001), np.random.default_rng(0)
    data = jax.device_put((X, y))
    start = [
        {"w": random.normal(0, shape[0] ** -0.5, shape).astype(X.dtype), "b": np.zeros(shape[1], X.dtype)}
        for shape in pairwise(sizes)
    ]

    @jax.grad
    def gradient(layers, inputs, labels):
        for index, layer in enumerate(layers):
            inputs = (jax.nn.relu(inputs) if index else inputs) @ layer["w"] + layer["b"]
        return optax.softmax_cross_entropy_with_integer_labels(inputs, labels).mean()

    def learn(carried, examples):
        changes, memory = optimiser.update(gradient(carried[0], *examples), carried[1])
        return (optax.apply_updates(carried[0], changes), memory), ()

    @jax.jit
    def one_pass(carried, data, chosen):
        return jax.lax.scan(learn, carried, [part[chosen] for part in data])[0]

    fresh = jax.device_put((start, optimiser.init(start)))

    def fit() -> None:
        carried = fresh
        for _ in range(epochs):
            carried = one_pass(carried, data, random.permutation(len(X)).reshape(-1, batch))
        jax.block_until_ready(carried)

    return fit


_MAKERS = {
    OURS: _estimator(deltarule.MLPClassifier),
    "scikit-learn": _estimator(neural_network.MLPClassifier),
    "PyTorch": _pytorch,
    "JAX": _jax,
}
