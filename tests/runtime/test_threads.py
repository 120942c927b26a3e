import signal
import threading
import time

import joblib
import pytest

from rulewood.runtime.threads import checkpoint, interruptibly, parallel_map, thread_count


def test_a_failure_stops_the_other_threads():
    started, stopped = threading.Event(), threading.Event()

    def job(fails):
        if fails:
            started.wait()
            raise KeyboardInterrupt
        started.set()
        try:
            while True:
                checkpoint()
                time.sleep(0.001)
        finally:
            stopped.set()

    with pytest.raises(KeyboardInterrupt):
        parallel_map(job, [True, False], 2)
    assert stopped.is_set()


def test_ctrl_c_does_not_wait_for_a_kernel_and_the_work_ends_at_its_next_checkpoint():
    released, stopped, steps = threading.Event(), threading.Event(), []

    def work():
        try:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            steps.append(released.wait(30))
            checkpoint()
            steps.append("went on")
        finally:
            stopped.set()

    with pytest.raises(KeyboardInterrupt):
        interruptibly(work)
    released.set()
    assert stopped.wait(30)
    assert steps == [True]


def test_interruptible_work_keeps_its_threads_result_and_error():
    assert interruptibly(lambda: thread_count(None)) == thread_count(None)
    with pytest.raises(ZeroDivisionError):
        interruptibly(lambda: 1 / 0)


def test_work_inside_a_pool_takes_one_thread(monkeypatch):
    assert parallel_map(thread_count, [None, 8], 2) == [1, 1]
    assert joblib.Parallel(2, prefer="threads")(joblib.delayed(thread_count)(None) for _ in range(2)) == [1, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3)) == (1, 3)
