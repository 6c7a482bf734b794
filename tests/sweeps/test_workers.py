"""One core, all cores, and a Dask cluster of separate processes on loopback."""

import csv
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import sleep

import polars as pl
import pytest
from distributed import Client, LocalCluster
from sklearn.datasets import load_iris

from deltarule import InputError, MLPClassifier, sweep
from deltarule.sweeps.batches import Batches, Job, run_here
from deltarule.sweeps.cluster import run_on_cluster


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, processes=True, scheduler_kwargs=quiet, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def read(path):
    with path.open() as file:
        return sorted(
            tuple(v for name, v in row.items() if name != "seconds") for row in csv.DictReader(file)
        )


def outcomes(runner, study, seeds, workers):
    found = []
    jobs = [Job(0, seed, {}) for seed in range(seeds)]
    runner(study, Batches(jobs, lambda answer: found.extend(answer.outcomes.items())), workers)
    assert sorted(seed for (_, seed), _ in found) == list(range(seeds))
    return {seed: outcome for (_, seed), outcome in found}


@pytest.mark.parametrize("kind", ["classic", "file", "mlp"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_rows_are_the_same_wherever_they_are_made(kind, client, tmp_path):
    X, y = load_iris(return_X_y=True)
    pl.DataFrame(X).with_columns(kind=y).write_csv(tmp_path / "iris.csv")
    subject, options = {
        "classic": (["xor"], {"vary": {"rate": [1, 3], "gain": [1, 2]}, "seeds": 25}),
        "file": ([tmp_path / "iris.csv"], {"vary": {"width": [4, 8], "epochs": [5]}, "target": "kind"}),
        "mlp": ([MLPClassifier(max_iter=20), X, y], {"vary": {"solver": ["adam", "lbfgs"]}}),
    }[kind]
    places = {"one": {"n_jobs": 1}, "all": {}, "client": {"dask": client}}
    places["address"] = {"dask": client.scheduler.address}
    for name, where in places.items():
        result = sweep(*subject, **options, **where, output=tmp_path / f"{name}.csv")
        assert {row["status"] for row in result.rows} == {"ok"}
        assert read(tmp_path / f"{name}.csv") == read(tmp_path / "one.csv")


def test_each_worker_gets_the_data_once(client, tmp_path):
    log = tmp_path / "arrivals"

    class Traced:
        def __getstate__(self):
            return {"log": str(log)}

        def __setstate__(self, state):
            with Path(state["log"]).open("a") as file:
                print(os.getpid(), file=file)

        def run(self, setting, seed):
            sleep(0.06)
            return {"worker": os.getpid()}

    workers = {outcome["worker"] for outcome in outcomes(run_on_cluster, Traced(), 40, client).values()}
    assert len(workers) == 2
    assert sorted(map(int, log.read_text().split())) == sorted(workers)


def test_tiny_runs_go_in_batches():
    class Instant:
        def run(self, setting, seed):
            return {}

    answers = []
    run_here(Instant(), Batches((Job(0, seed, {}) for seed in range(5_000)), answers.append), 1)
    assert sum(len(answer.outcomes) for answer in answers) == 5_000
    assert len(answers) < 50


@pytest.mark.parametrize("victims", [1, 2])
def test_killing_dask_workers_loses_and_doubles_no_run(victims, client, tmp_path):
    path, options = tmp_path / "runs.csv", {"vary": {"rate": [1, 2]}, "seeds": 700}
    client.wait_for_workers(2)
    workers = list(client.run(os.getpid).values())
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(sweep, "xor", **options, output=path, dask=client)
        while not running.done() and not (path.exists() and len(read(path)) > 50):
            sleep(0.01)
        for pid in workers[:victims]:
            os.kill(pid, signal.SIGKILL)
        assert len(read(path)) < 1_400
        running.result(timeout=120)
    sweep("xor", **options, output=tmp_path / "one.csv", n_jobs=1)
    assert read(path) == read(tmp_path / "one.csv")


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_run_that_kills_its_worker_fails_alone(on_cluster, client):
    class Deadly:
        def run(self, setting, seed):
            if seed == 20:
                sleep(0.7)  # Dask does not replace a worker that dies while it is still starting
                os._exit(1)
            return {}

    runner, workers = (run_on_cluster, client) if on_cluster else (run_here, 2)
    found = outcomes(runner, Deadly(), 30, workers)
    assert [seed for seed, outcome in found.items() if outcome["status"] == "failed"] == [20]


def test_a_missing_extra_is_named(monkeypatch, client, tmp_path):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r'pip install "\.\[dask\]"'):
        sweep("xor", dask=client.scheduler.address, output=tmp_path / "runs.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("address", ["tpc://127.0.0.1:{}", "127.0.0.1:{}x", "", 5])
def test_a_malformed_address_is_refused(address, client):
    port = client.scheduler.address.rpartition(":")[2]
    with pytest.raises(InputError, match="address"):
        sweep("xor", dask=address.format(port) if isinstance(address, str) else address)
