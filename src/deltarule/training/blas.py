"""Holding BLAS to one thread, since its threads spin between calls on the cores that the engine needs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock, _limit, _users = threading.Lock(), ExitStack(), set[object]()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's and changes BLAS's rounding, so the last of several fits lifts it."""
    user = object()
    try:
        with _lock:
            if not _users:
                _on_a_new_thread(lambda: _limit.enter_context(_pools().limit(limits=1, user_api="blas")))
            _users.add(user)
        yield
    finally:
        with _lock:
            _users.discard(user)
            if not _users:
                _on_a_new_thread(_limit.close)


def _on_a_new_thread(work: Callable[[], object]) -> None:
    """threadpoolctl lets no other thread lift a limit while the one that set it is alive."""
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController()
