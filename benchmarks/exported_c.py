"""One row through a 20-100-2 network: our C, ONNX Runtime called from Python, and emlearn's C."""

import subprocess
import timeit
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from deltarule import MLPRegressor, export

FLAGS = ("-O2",)
_ROWS, _PASSES, _ROUNDS = 256, 100, 7

# The call goes through a volatile pointer, so that the compiler cannot merge or drop the repeats.
_TIMER = """
#include <stdio.h>
#include <time.h>
#include "{header}"

static {real} rows[{rows}][20] = {{{values}}}, answers[{rows}][2];
static void predict(const {real} *row, {real} *answer) {{ {call} }}

int main(void) {{
    void (*volatile call)(const {real} *, {real} *) = predict;
    double best = 1e9;
    for (int round = 0; round < {rounds}; round++) {{
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int i = 0; i < {passes} * {rows}; i++) call(rows[i % {rows}], answers[i % {rows}]);
        clock_gettime(CLOCK_MONOTONIC, &end);
        const double seconds = (end.tv_sec - start.tv_sec) + 1e-9 * (end.tv_nsec - start.tv_nsec);
        if (seconds < best) best = seconds;
    }}
    printf("%g", best / ({passes} * {rows}));
    for (int i = 0; i < {rows}; i++) printf(" %.9g %.9g", answers[i][0], answers[i][1]);
}}
"""
_OUR_CALL = (
    "ours_result result = ours_predict(row); memcpy(answer, result.prediction, sizeof result.prediction);"
)


def measure(dtype: type = np.float32) -> dict[str, float]:
    """Seconds per row, ours first: the best of several rounds, with every answer checked against `predict`.

    `dtype` is that of the training data, and so of our weights. emlearn computes in float32 either way.
    """
    X = np.random.default_rng(0).normal(size=(_ROWS, 20)).astype(np.float32)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        mlp = MLPRegressor(max_iter=20, random_state=0).fit(X.astype(dtype), np.sin(X[:, :2]))
    with TemporaryDirectory() as name:
        folder, real = Path(name), "float" if dtype == np.float32 else "double"
        export(mlp, folder / "ours.h")
        return {
            "deltarule C": _time_c(folder / "ours.h", _OUR_CALL, real, X, mlp.predict(X)),
            "ONNX Runtime from Python": _time_onnx_runtime(folder, mlp, X),
            "emlearn C": _time_emlearn(folder, mlp, X),
        }


def _time_c(header: Path, call: str, real: str, X: np.ndarray, expected: np.ndarray, *flags: str) -> float:
    values = ", ".join(map(repr, X.ravel().tolist()))
    source, program = header.with_suffix(".c"), header.with_suffix("")
    source.write_text(
        _TIMER.format(
            header=header.name,
            call=call,
            real=real,
            values=values,
            rows=_ROWS,
            passes=_PASSES,
            rounds=_ROUNDS,
        )
    )
    subprocess.run(["cc", *FLAGS, *flags, "-w", source, "-o", program, "-lm"], check=True)
    seconds, *answers = map(float, subprocess.run([program], capture_output=True, check=True).stdout.split())
    np.testing.assert_allclose(answers, expected.ravel(), atol=1e-4)
    return seconds


def _time_onnx_runtime(folder: Path, mlp: MLPRegressor, X: np.ndarray) -> float:
    import onnxruntime

    export(mlp, folder / "ours.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "ours.onnx", options)
    feeds = [{"input": row[None]} for row in X]

    def run() -> list[np.ndarray]:
        return [session.run(["prediction"], feed)[0] for feed in feeds]

    np.testing.assert_allclose(np.concatenate(run()), mlp.predict(X), atol=1e-4)
    return min(timeit.repeat(run, number=10, repeat=_ROUNDS)) / (10 * _ROWS)


def _time_emlearn(folder: Path, mlp: MLPRegressor, X: np.ndarray) -> float:
    """Its one form for regressors. `coefs_` has the scaling folded in, so emlearn needs no step for that."""
    import emlearn.net

    header, call = folder / "peer.h", "peer_regress(row, 20, answer, 2);"
    layers = ["relu", "identity"], mlp.coefs_, mlp.intercepts_
    header.write_text(emlearn.net.c_generate_net_loadable(*layers, "peer"))
    return _time_c(header, call, "float", X, mlp.predict(X), f"-I{emlearn.includedir}")
