import _thread
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from deltarule.engine import tasks
from deltarule.engine.simd.compiling import Kernel
from deltarule.engine.simd.threads import check_cancelled, in_parallel, one_ahead, with_help
from deltarule.support.errors import InputError


def work_until_cancelled(began, ended):
    began.set()
    try:
        while True:
            time.sleep(0.01)
            check_cancelled()
    finally:
        time.sleep(0.05)
        ended.set()


@pytest.mark.parametrize("while_waiting", [False, True])
def test_no_helper_outlives_an_interrupted_call(while_waiting):
    began, ended = threading.Event(), threading.Event()

    def work(thread):
        if thread:
            return work_until_cancelled(began, ended)
        assert began.wait(20)
        if while_waiting:
            return threading.Timer(0.2, _thread.interrupt_main).start()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        with_help(work, 2, wait=while_waiting)
    assert ended.is_set()


def test_a_helpers_error_stops_the_caller_and_is_the_one_raised():
    began, ended = threading.Event(), threading.Event()

    def work(thread):
        if thread == 0:
            work_until_cancelled(began, ended)
        began.wait(20)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        with_help(work, 2)


def test_nested_jobs_each_run_once():
    done = []
    in_parallel(
        lambda outer: in_parallel(lambda inner: done.append((outer, inner)), range(9), 3), range(7), 3
    )
    assert sorted(done) == [(outer, inner) for outer in range(7) for inner in range(9)]


def test_ctrl_c_does_not_wait_for_the_compiler_and_does_not_harm_it(monkeypatch):
    monkeypatch.setattr(Kernel, "defined", [])
    kernel, go_on, signature = Kernel(tasks.shuffle.function), threading.Event(), Kernel._signature
    monkeypatch.setattr(Kernel, "_signature", lambda *given: go_on.wait(20) and signature(*given))
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        in_parallel(lambda _: kernel[np.dtype(float)], range(2), 2)
    assert not kernel
    go_on.set()
    kernel[np.dtype(float)](order := np.zeros(3, np.int64), 0)
    assert sorted(order) == [0, 1, 2]


def test_a_thread_predicts_after_the_main_thread_has_returned():
    program = """if True:
        import threading, numpy as np
        from deltarule.model.perceptron import Architecture, Perceptron
        network, X = Perceptron(Architecture((50, 200, 1), ("tanh", "identity")), "f"), np.ones((9000, 50))
        def late():
            threading.main_thread().join()
            print(network.predict(X).shape)
        threading.Thread(target=late).start()
    """
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout == "(9000, 1)\n", run.stderr


def test_results_come_in_order_and_so_does_the_first_fault():
    assert in_parallel(lambda number: number**2, range(50), 3) == [number**2 for number in range(50)]
    second_failed = threading.Event()

    def fail(number):
        second_failed.set() if number else second_failed.wait(5)
        raise InputError(f"fault {number}")

    with pytest.raises(InputError, match="fault 0"):
        in_parallel(fail, range(2), 2)


def test_work_ahead_is_never_more_than_one_job_and_keeps_its_errors_for_their_turn():
    asked = []

    def jobs():
        for number in (4, 2, 0, 1):
            asked.append(number)
            yield lambda number=number: 8 // number

    results = one_ahead(jobs(), 2)
    assert (next(results), asked) == (2, [4, 2])
    assert next(results) == 4
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_python_exits_while_a_job_ahead_is_still_at_work():
    script = """
import time
from deltarule.engine.simd.threads import one_ahead
results = one_ahead([lambda: time.sleep(0.2), lambda: time.sleep(600)], 2)
next(results)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
