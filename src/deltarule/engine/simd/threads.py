"""How many threads to use, and the Python threads that help a kernel.

Kernels release the GIL, so plain threads run them side by side. Unlike Numba's own threading layers, they
survive a fork and may be used from several threads at once.
"""

import concurrent.futures.process  # noqa: F401  joblib needs it, and it refuses to load once the main thread ends
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, TypeVar

from deltarule.support.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_LIMITS = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS")  # joblib sets both in its workers

# For each call of `with_help` that this thread is working for, the errors that it has met.
_errors: ContextVar[tuple[list[BaseException], ...]] = ContextVar("errors", default=())


def thread_count(n_jobs: int | None) -> int:
    """None or −1 is all the cores that this process may use, −2 all but one, and so on."""
    limits = [int(text) for name in _LIMITS if (text := os.environ.get(name, "")).isdigit()]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    cores = min([_cores(), *limits])
    wanted = -1 if n_jobs is None else n_jobs
    return max(1, min(wanted, cores) if wanted > 0 else cores + 1 + wanted)


@cache
def _cores() -> int:
    from joblib import cpu_count  # it knows a container's quota

    return int(cpu_count())


class _Pool:
    """Daemon threads, which unlike an executor's go on working after the main thread has returned."""

    def __init__(self) -> None:
        self.jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.size = 0
        self.callers: set[int] = set()

    def grow(self, size: int) -> None:
        with suppress(RuntimeError):  # the system refuses another thread, so the work gets less help
            while self.size < size:
                threading.Thread(target=self._serve, name="deltarule", daemon=True).start()
                self.size += 1

    def _serve(self) -> None:
        while True:
            self.jobs.get()()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.__init__)  # type: ignore[misc]


def check_cancelled() -> None:
    """Long work calls this often. It raises once a thread of the same call has met an error or Ctrl-C."""
    if any(_errors.get()):
        raise CancelledError


def with_help(work: Callable[[int], Any], threads: int, wait: bool = True) -> Any:
    """Run `work(0)` here and give its result, and offer `work(1)`, `work(2)`, … to other threads.

    `work(0)` alone must get everything done: a helper that has not begun by then never does, and cores that
    other callers are using get none. An error or Ctrl-C is raised only when all helpers have stopped.
    """
    errors: list[BaseException] = []
    # A helper holds its gate while it works. The caller takes each gate in the end, and keeps it.
    gates, me = [threading.RLock() for _ in range(threads - 1)], threading.get_ident()

    def run(thread: int) -> Any:
        _errors.set((*_errors.get(), errors))
        return work(thread)

    def assist(thread: int) -> None:
        if gates[thread - 1].acquire(blocking=False):
            try:
                run(thread)
            except BaseException as error:
                errors.append(error)
            gates[thread - 1].release()

    def close_gates(wait: bool) -> None:
        for gate in gates:
            while not gate.acquire(timeout=0.05 if wait else 0) and wait:
                pass  # Windows hears Ctrl-C only between waits

    try:
        _pool.callers.add(me)
        _pool.grow(threads - 1)
        for thread in range(1, threads + 1 - len(_pool.callers)):
            _pool.jobs.put(partial(copy_context().run, assist, thread))
        result = copy_context().run(run, 0)
        _pool.callers.discard(me)
        close_gates(wait)
    except BaseException as error:
        errors.insert(0 if isinstance(error, KeyboardInterrupt) else len(errors), error)
        _pool.callers.discard(me)
        close_gates(True)
    if errors:
        raise errors[0]
    return result


def in_parallel(job: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """The job's result for each item, or the error of the first item that has one.

    After an error or Ctrl-C no further job begins.
    """
    waiting, lock = iter(range(len(items))), threading.Lock()
    results: dict[int, Result] = {}
    faults: dict[int, InputError] = {}

    def take() -> int | None:
        check_cancelled()
        with lock:
            return next(waiting, None)

    def work(_: int) -> None:
        for index in iter(take, None):
            try:
                results[index] = job(items[index])
            except InputError as fault:
                faults[index] = fault
                raise

    try:
        with_help(work, min(threads, len(items)))
    except InputError:
        raise faults[min(faults)] from None
    return [results[index] for index in range(len(items))]


def one_ahead(jobs: Iterable[Callable[[], Result]], threads: int) -> Iterator[Result]:
    """Each job's result. While the caller uses one, another thread may work out the next."""

    def run(job: Callable[[], Result], future: Future[Result]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)

    def finish(job: Callable[[], Result], future: Future[Result]) -> Result:
        return job() if future.cancel() else future.result()

    begun: list[tuple[Callable[[], Result], Future[Result]]] = []
    try:
        for job in jobs:
            begun.append((job, Future()))
            if len(begun) > 1:
                if threads > 1:
                    _pool.grow(1)
                    _pool.jobs.put(partial(run, *begun[1]))
                yield finish(*begun.pop(0))
        if begun:
            yield finish(*begun.pop())
    finally:
        for _, future in begun:  # so that no library is at work when Python exits; once it does, threads stop
            if not (future.cancel() or sys.is_finalizing()):
                future.exception()
