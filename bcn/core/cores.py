"""How many cores this process may use."""

import contextlib
import math
import os
from pathlib import Path

CPU_QUOTA_FILE = Path("/sys/fs/cgroup/cpu.max")


def usable_cores(at_most: int = 8) -> int:
    """By its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1, at_most]
    with contextlib.suppress(OSError, ValueError):
        quota_us, period_us = map(int, CPU_QUOTA_FILE.read_text().split())
        limits.append(math.ceil(quota_us / period_us))
    return min(limits)
