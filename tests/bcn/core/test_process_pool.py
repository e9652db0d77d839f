import importlib
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from bcn.core.errors import InputError
from bcn.core.process_pool import ProcessPool

requires_posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")

TASKS_SOURCE = """
import os, pathlib, time
from bcn.core.errors import InputError

class TwoArgumentError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")

def raise_chained_error():
    raise InputError("the clip is damaged") from KeyError("original cause")

def raise_unpicklable_error():
    raise TwoArgumentError(1, 2)

def wait_for_workers(directory, count):
    pathlib.Path(directory, str(os.getpid())).touch()
    while len(os.listdir(directory)) < count:
        time.sleep(0.01)
    return os.getpid()
"""
UNGUARDED_SCRIPT = """
import os, signal, sys
from bcn.core.process_pool import ProcessPool

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
print("script started", flush=True)
pool = ProcessPool(1)
print(pool.call_function(os.getpid), flush=True)
try:
    print("waiting", flush=True)
    sys.stdin.readline()
except KeyboardInterrupt:
    print(pool.call_function(os.getpid), flush=True)
"""


@pytest.fixture
def pool():
    with closing(ProcessPool(2)) as pool:
        yield pool


@pytest.fixture
def tasks(tmp_path_factory, monkeypatch):
    """A module that a worker can import only through the parent's `sys.path`."""
    directory = tmp_path_factory.mktemp("tasks")
    (directory / "pool_tasks.py").write_text(TASKS_SOURCE)
    monkeypatch.syspath_prepend(directory)
    yield importlib.import_module("pool_tasks")
    del sys.modules["pool_tasks"]


@pytest.fixture
def script(tmp_path):
    """A running script that has one worker, and that worker's process ID."""
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, tmp_path / "script.py"]
    with subprocess.Popen(command, env=environment, text=True, process_group=0, **pipes) as process:
        _, worker_id, _ = (process.stdout.readline() for _ in range(3))
        yield process, int(worker_id)
        process.kill()


def test_pool_runs_calls_concurrently_in_at_most_worker_count_processes(pool, tasks, tmp_path):
    with ThreadPoolExecutor(5) as threads:
        call = (pool.call_function, tasks.wait_for_workers, tmp_path, 2)
        futures = [threads.submit(*call) for _ in range(5)]
    assert len({future.result() for future in futures} - {os.getpid()}) == 2


def test_pool_transfers_arrays_larger_than_a_pipe_buffer(pool):
    array = np.random.default_rng(0).integers(256, size=3_000_000, dtype=np.uint8)
    np.testing.assert_array_equal(pool.call_function(np.invert, array), ~array)


def test_pool_is_unaffected_by_output_on_stdout(pool, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('banner', end='', flush=True)")
    monkeypatch.syspath_prepend(tmp_path)
    assert pool.call_function(os.write, 1, b"text") == 4


def test_pool_raises_the_original_error_with_its_traceback(pool, tasks):
    with pytest.raises(InputError, match=r"^the clip is damaged$") as raised:
        pool.call_function(tasks.raise_chained_error)
    assert "in raise_chained_error" in str(raised.value.__cause__)
    assert "original cause" in str(raised.value.__cause__)
    with pytest.raises(RuntimeError, match="TwoArgumentError: 1 and 2"):
        pool.call_function(tasks.raise_unpicklable_error)
    assert pool.call_function(abs, -1) == 1


def test_pool_reports_the_status_of_a_worker_that_exits(pool):
    with pytest.raises(ChildProcessError, match=r"process \d+ exited with status 3"):
        pool.call_function(sys.exit, 3)


def test_close_cancels_pending_calls(pool, tasks, tmp_path):
    with ThreadPoolExecutor(3) as threads:
        call = (pool.call_function, tasks.wait_for_workers, tmp_path, 3)
        futures = [threads.submit(*call) for _ in range(3)]
        while len(list(tmp_path.iterdir())) < 2:
            time.sleep(0.01)
        pool.close()
    assert [type(future.exception()) for future in futures] == [CancelledError] * 3


@requires_posix
def test_worker_ignores_sigterm_sent_to_the_whole_job(pool):
    worker_id = pool.call_function(os.getpid)
    os.kill(worker_id, signal.SIGTERM)
    assert pool.call_function(os.getpid) == worker_id


def test_script_without_a_main_guard_runs_once(script):
    process, _ = script
    assert process.communicate("\n", timeout=60) == ("", "")
    assert process.returncode == 0


@requires_posix
def test_worker_survives_ctrl_c_until_the_parent_exits(script):
    process, worker_id = script
    os.killpg(process.pid, signal.SIGINT)
    assert process.stdout.readline() == f"{worker_id}\n"
    assert process.communicate(timeout=60) == ("", "")


@pytest.mark.parametrize("method", ["terminate", "kill"])
def test_worker_exits_silently_with_its_parent(script, method):
    process, _ = script
    getattr(process, method)()
    # The worker shares the parent's stderr, which therefore ends only when both have exited.
    assert process.communicate(timeout=60) == ("", "")
