"""Batches on a Dask cluster. Dask's scheduler places them, and repeats those of a worker that is lost."""

import logging
import pickle
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import islice
from typing import Any
from uuid import uuid4

from deltarule.errors import InputError
from deltarule.sweeps.batches import Batches, Job, fatal, run_batch
from deltarule.sweeps.study import Study

_SECONDS_TO_CONNECT = 10
_BATCHES_AHEAD = 3  # for each thread of the cluster

log = logging.getLogger("deltarule")


@contextmanager
def connected(dask: Any) -> Iterator[Any]:
    """A client for an address or a cluster. The user's own client is left open."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            'a sweep on a cluster needs Dask; in the folder of the clone, run: pip install ".[dask]"'
        ) from None
    if isinstance(dask, Client):
        yield dask
        return
    if not (dask.strip() if isinstance(dask, str) else hasattr(dask, "scheduler_address")):
        raise InputError(f"dask must be a scheduler's address, a client or a cluster, not {dask!r}")
    try:
        client = Client(dask, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f'cannot reach a Dask scheduler at "{dask}" ({error}); give the address that'
            " `dask scheduler` prints, such as tcp://127.0.0.1:8786"
        ) from None
    with client:
        yield client


def run_on_cluster(study: Study, batches: Batches, client: Any) -> None:
    try:
        _run(study, batches, client)
    except (CancelledError, ConnectionError) as error:
        raise InputError(f"lost the Dask cluster ({error}); the same sweep goes on from here") from None
    except ImportError as error:
        raise InputError(f"a Dask worker cannot run this ({error}); install deltarule on each") from None


def _run(study: Study, batches: Batches, client: Any) -> None:
    import cloudpickle
    from distributed import KilledWorker, as_completed

    # The study is a task's result, so each worker fetches it once and keeps it. Unlike scattered data, the
    # scheduler can make it again when every worker that held it has died.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = client.submit(pickle.loads, cloudpickle.dumps(study), key=_new_key("study"))
    if not client.nthreads():
        log.warning("The cluster has no workers yet. Waiting for one (`dask worker ADDRESS`).")
    waiting, sent, finished = iter(batches), {}, as_completed(loop=client.loop)

    def send(batch: list[Job]) -> None:
        future = client.submit(run_batch, shared, _Opaque(batch), key=_new_key("runs"))
        sent[future] = batch
        finished.add(future)

    while True:
        room = _BATCHES_AHEAD * max(1, sum(client.nthreads().values())) - len(sent)
        for batch in islice(waiting, max(0, room)):
            send(batch)
        if not sent:
            return
        for future in finished.next_batch():
            batch = sent.pop(future)
            try:
                batches.answer(future.result())
            except KilledWorker:
                if len(batch) == 1:
                    batches.answer(fatal(batch[0]))
                else:
                    for job in batch:
                        send([job])


class _Opaque(list[Job]):
    """Dask searches a plain list's every item for tasks, and leaves any other type alone."""


def _new_key(kind: str) -> str:
    return f"deltarule-{kind}-{uuid4().hex}"
