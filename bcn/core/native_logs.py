"""Keeping the chatter of native libraries off the terminal."""

import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Two threads that swapped stderr at once could leave it swapped for good.
_SWAPPING = threading.RLock()


@contextmanager
def quiet_native_logs() -> Iterator[None]:
    """Holds back what is written to stderr, by C++ too, and shows it only if the block fails."""
    if sys.stderr is None:  # a windowed program has none
        yield
        return
    with _SWAPPING, tempfile.TemporaryFile() as held:
        sys.stderr.flush()
        terminal = os.dup(2)
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception:
            held.seek(0)
            os.write(terminal, held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(terminal, 2)
            os.close(terminal)
