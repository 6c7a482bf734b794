"""deltarule beside itself: all cores against one, and the end of a long fit against its start."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.frameworks import SHAPES
from benchmarks.timing import OURS, Result, labelled_rows, race
from deltarule import MLPClassifier


def results() -> Iterator[Result]:
    for sizes, batch, batches, epochs in SHAPES:
        X, y = labelled_rows(batch * batches, sizes[0], sizes[-1], np.float32)
        settings = {"batch_size": batch, "max_iter": epochs, "n_iter_no_change": epochs}
        jobs = {OURS: None, "one thread": 1}
        fits = {
            name: partial(MLPClassifier(sizes[1:-1], n_jobs=n, **settings).fit, X, y)
            for name, n in jobs.items()
        }
        yield race(f"all cores, {'-'.join(map(str, sizes))}, batch {batch}", fits)
    moments: list[float] = []
    model = MLPClassifier(
        max_iter=2_000, n_iter_no_change=2_000, callback=lambda _: moments.append(time.perf_counter())
    )
    model.fit(*labelled_rows(5_000, 20, 3, np.float32))
    epochs = np.diff(moments)
    yield Result(
        "last 200 of 2,000 epochs", {OURS: np.median(epochs[-200:]), "the first 200": np.median(epochs[:200])}
    )
