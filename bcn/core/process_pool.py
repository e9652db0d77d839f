"""A pool of worker processes that is safe to start beside TensorFlow, on every platform.

`multiprocessing` does not suit: "fork" is unsafe once TensorFlow has threads, the other start
methods run the user's script again in each worker, and its workers outlive a killed parent.
Here a worker is a new interpreter that reads pickled calls from a pipe, and exits when the pipe
closes, which the operating system does however the parent ends.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import IO, Any, TypeVar, cast

Result = TypeVar("Result")

_READY_LINE = b"bcn worker ready\n"
_WORKER_PROGRAM = f"import {__name__} as pool; pool.serve_requests()"
# The pool is the parallelism, so native thread pools in the workers would only compete.
_THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


class WorkerTraceback(Exception):
    """The formatted traceback from a worker, set as the `__cause__` of the error that it raised."""


class ProcessPool:
    """Runs calls from any number of threads in up to `worker_count` processes, started on demand.

    Args:
        worker_count: The maximum number of processes, at least 1.
    """

    def __init__(self, worker_count: int) -> None:
        if worker_count < 1:
            raise ValueError(f"worker_count must be at least 1, not {worker_count}.")
        self._worker_count = worker_count
        self._workers: list[_Worker] = []
        self._idle_workers: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._is_closed = False

    def call_function(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call `function(*arguments)` in a worker, and block until it returns.

        Args:
            function: Must be picklable, and defined outside `__main__`.
            *arguments: Must be picklable. They are copied on every call.

        Returns:
            A copy of the function's result.

        Raises:
            Exception: Whatever `function` raised, with a `WorkerTraceback` as its cause.
            ChildProcessError: If the worker died.
            CancelledError: If the pool was closed before the call returned.
        """
        request = _serialize(_serialize((function, arguments)))
        worker = self._acquire_worker()
        try:
            result, error_traceback = worker.send_request(request)
        except ChildProcessError:
            if self._is_closed:
                raise CancelledError from None
            raise
        finally:
            self._idle_workers.put(worker)
        if error_traceback:
            raise result from WorkerTraceback(f"\n{error_traceback}")
        return result

    def close(self) -> None:
        """Kill the workers and wait for them to exit. Pending calls raise `CancelledError`."""
        with self._lock:
            self._is_closed = True
        for worker in self._workers:
            worker.kill_process()

    def _acquire_worker(self) -> "_Worker":
        with self._lock:
            if self._is_closed:
                raise CancelledError
            with suppress(queue.Empty):
                return self._idle_workers.get_nowait()
            if len(self._workers) < self._worker_count:
                self._workers.append(_Worker())
                return self._workers[-1]
        return self._idle_workers.get()


class _Worker:
    """The parent's end of one worker process."""

    def __init__(self) -> None:
        environment = os.environ | dict.fromkeys(_THREAD_COUNT_VARIABLES, "1")
        environment["PYTHONPATH"] = os.pathsep.join(map(str, sys.path))
        # In its own process group it gets no Ctrl-C, so the parent can finish its current work.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER_PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            process_group=0,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._responses = cast(IO[bytes], self._process.stdout)
        self._is_ready = False

    def send_request(self, request: bytes) -> tuple[Any, str | None]:
        """Return (result, None), or (error, its formatted traceback)."""
        try:
            # Site customizations may print to stdout before the worker has redirected it.
            self._is_ready = self._is_ready or any(
                line.endswith(_READY_LINE) for line in self._responses
            )
            self._requests.write(request)
            self._requests.flush()
            return pickle.load(self._responses)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            self.kill_process()
            status = self._process.returncode
            cause = f"exited with status {status}"
            if status < 0:
                cause = f"was killed by signal {-status}"
            raise ChildProcessError(f"Worker process {self._process.pid} {cause}.") from error
        except BaseException:  # An unread response would be mistaken for that of the next request.
            self.kill_process()
            raise

    def kill_process(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._requests, self._responses):
            with suppress(OSError):  # closing flushes, which fails once the reader is gone
                pipe.close()


def serve_requests() -> None:
    """Run the calls that arrive on stdin until it closes. This is a worker's main function."""
    # Job schedulers send SIGTERM to every process of a job. The parent decides when to stop.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The pipe stays open until the process has exited, so the parent reads the true exit status.
    responses = os.fdopen(os.dup(1), "wb", closefd=False)
    os.dup2(2, 1)
    with suppress(EOFError, OSError, pickle.UnpicklingError), responses:  # the parent has exited
        response = _READY_LINE
        while True:
            responses.write(response)
            responses.flush()
            response = _handle_request(pickle.load(sys.stdin.buffer))


def _handle_request(request: bytes) -> bytes:
    """Return the serialized response. An error in unpickling `request` is reported like any."""
    try:
        function, arguments = pickle.loads(request)
        return _serialize((function(*arguments), None))
    except Exception as error:
        try:
            picklable_error = pickle.loads(_serialize(error))
        except Exception:
            picklable_error = RuntimeError(f"{type(error).__name__}: {error}")
        return _serialize((picklable_error, "".join(traceback.format_exception(error))))


def _serialize(value: Any) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
