"""Prediction beside ONNX Runtime and scikit-learn, and model files beside joblib."""

import tempfile
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from scipy import sparse
from sklearn import neural_network

import deltarule
from benchmarks import exported_c
from benchmarks.timing import OURS, Result, labelled_rows, race
from deltarule.support.files import replacing


def results() -> Iterator[Result]:
    for sizes, bulk in (
        ((20, 100, 2), 1_000_000),
        ((54, 128, 128, 7), 200_000),
        ((784, 256, 128, 10), 30_000),
    ):
        X, y = labelled_rows(bulk, sizes[0], sizes[-1], np.float32)
        ours, theirs = (
            home.MLPClassifier(sizes[1:-1], max_iter=2).fit(X[:2000], y[:2000])
            for home in (deltarule, neural_network)
        )
        session, shape = bare_graph(ours), "-".join(map(str, sizes))
        np.testing.assert_allclose(
            session.run(None, {"x": X[:9]})[0][:, -1], ours.predict_proba(X[:9])[:, -1], atol=1e-4
        )
        for rows in (X[:1], X):
            contenders = {
                OURS: partial(ours.predict_proba, rows),
                "ONNX Runtime": partial(session.run, None, {"x": rows}),
                "scikit-learn": partial(theirs.predict_proba, rows),
            }
            yield race(f"predict_proba, {shape}, {len(rows):,} row{'s' * (len(rows) > 1)}", contenders)
        if sizes[0] > 500:
            thin = sparse.csr_array(np.where(X > 2, X, 0))
            models = {OURS: ours.fit(thin[:2000], y[:2000]), "scikit-learn": theirs}
            for rows in (thin[:1], thin):
                case = f"predict_proba, {shape}, {rows.shape[0]:,} sparse"
                yield race(case, {name: partial(model.predict_proba, rows) for name, model in models.items()})
        if sizes[0] != 54:
            yield from _files(shape, ours, theirs)
    ours_in_c, *peers = exported_c.measure().items()
    for peer, seconds in peers:
        yield Result("exported C, 20-100-2, 1 row", {OURS: ours_in_c[1], peer: seconds})


def bare_graph(model: Any) -> onnxruntime.InferenceSession:
    """The same network with nothing but its products and activations."""
    model = deepcopy(model)  # an estimator that has handed out its weights checks them at each call
    last = "Softmax" if model.n_outputs_ > 1 else "Sigmoid"
    nodes, constants, names = [], [], (f"v{number}" for number in count())
    value = "x"
    for index, arrays in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        w, b, u, output = (next(names) for _ in range(4))
        constants += map(numpy_helper.from_array, arrays, (w, b))
        activation = "Relu" if index < len(model.coefs_) - 1 else last
        nodes += [helper.make_node("Gemm", [value, w, b], [u]), helper.make_node(activation, [u], [output])]
        value = output
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None])] for name in ("x", value))
    graph = helper.make_graph(nodes, "bare", *ends, constants)
    onnx_model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return onnxruntime.InferenceSession(onnx_model.SerializeToString())


def _dump_safely(model: Any, path: Path) -> None:
    with replacing(path) as scratch:
        joblib.dump(model, scratch)


def _files(shape: str, ours: Any, theirs: Any) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        a, b = Path(folder, "a"), Path(folder, "b")
        yield race(
            f"save, {shape}",
            {OURS: partial(deltarule.save, ours, a), "joblib": partial(joblib.dump, theirs, b)},
        )
        yield race(
            f"save, {shape}, both flushed to disk",
            {OURS: partial(deltarule.save, ours, a), "joblib": partial(_dump_safely, theirs, b)},
        )
        yield race(f"load, {shape}", {OURS: partial(deltarule.load, a), "joblib": partial(joblib.load, b)})
