"""Runs in batches, and the batches on this machine's cores."""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from time import perf_counter, sleep
from typing import NamedTuple

from deltarule.sweeps.study import Row, Setting, Study

_BATCH_SECONDS = 0.1  # long enough to hide the dispatch, short enough that a kill costs little
_LONGEST_ERROR = 500


class Job(NamedTuple):
    place: int  # of the setting in the grid
    seed: int
    setting: Setting


class Answer(NamedTuple):
    outcomes: dict[tuple[int, int], Row]  # by place and seed
    seconds: float


Record = Callable[[Answer], None]


def run_batch(study: Study, batch: list[Job]) -> Answer:
    began, outcomes = perf_counter(), {}
    for job in batch:
        try:
            outcome = study.run(job.setting, job.seed) | {"status": "ok", "error": ""}
        except Exception as error:
            outcome = _failure(f"{type(error).__name__}: {error}")
        outcomes[job.place, job.seed] = outcome
    return Answer(outcomes, perf_counter() - began)


def _failure(error: str) -> Row:
    return {"status": "failed", "error": " ".join(error.split())[:_LONGEST_ERROR]}


class Batches:
    """Hands out jobs in batches whose size follows the speed of the answers."""

    def __init__(self, jobs: Iterable[Job], record: Record) -> None:
        self._jobs, self._record, self._size = iter(jobs), record, 1
        self._unanswered: dict[tuple[int, int], Job] = {}

    def __iter__(self) -> Iterator[list[Job]]:
        while batch := list(islice(self._jobs, self._size)):
            self._unanswered.update({(job.place, job.seed): job for job in batch})
            yield batch

    def answer(self, answer: Answer) -> None:
        self._record(answer)
        for run in answer.outcomes:
            del self._unanswered[run]
        count = len(answer.outcomes)
        self._size = max(1, min(4 * count, int(count * _BATCH_SECONDS / max(answer.seconds, 1e-6))))

    def retry_alone(self, attempt: Callable[[Iterable[list[Job]]], object]) -> None:
        """The runs that a worker's death left unanswered go one at a time, to find the one to blame."""
        for run, job in list(self._unanswered.items()):
            attempt([[job]])
            if run in self._unanswered:
                self.answer(Answer({run: _failure("the run killed its worker; it may need more memory")}, 1))


def run_here(study: Study, batches: Batches, workers: int) -> None:
    if workers == 1:
        for batch in batches:
            batches.answer(run_batch(study, batch))
        return
    from joblib import Parallel, delayed
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    def survives(work: Iterable[list[Job]]) -> bool:
        parallel = Parallel(
            workers,
            backend="loky",
            return_as="generator_unordered",
            batch_size=1,
            max_nbytes=None,
            initializer=_follow,
            initargs=(os.getpid(),),
        )
        try:
            for answer in parallel(delayed(run_batch)(study, batch) for batch in work):
                batches.answer(answer)
        except TerminatedWorkerError:
            return False
        return True

    while not survives(batches):
        batches.retry_alone(survives)


def _follow(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and does not outlive a parent that is killed."""

    def watch() -> None:
        while os.getppid() == parent or os.name == "nt":  # there, a launcher may stand between the two
            sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
