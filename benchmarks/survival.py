"""Kills `bcn train` at random moments, and compares the result with an unbroken run's.

python -m benchmarks.survival [KILLS]
"""

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

STEPS_PER_KILL = 20


def start(folder: Path, steps: int) -> subprocess.Popen[bytes]:
    options = [f"--out={folder}", f"--steps={steps}", "--set=recipe.checkpoint_seconds=0.1"]
    command = [sys.executable, "-m", "bcn", "train", *options]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def wait_for_change(path: Path, process: subprocess.Popen[bytes]) -> None:
    def stamp() -> int | None:
        try:
            return path.stat().st_mtime_ns
        except FileNotFoundError:
            return None

    before = stamp()
    while stamp() in (before, None) and process.poll() is None:
        time.sleep(0.001)


def main(kills: int) -> None:
    rng, steps, during_saves = np.random.default_rng(0), STEPS_PER_KILL * kills, 0
    with tempfile.TemporaryDirectory() as temporary:
        broken, whole = Path(temporary, "broken"), Path(temporary, "whole")
        partial = broken / "checkpoints/.partial-latest.npz"
        for kill in range(kills):
            process = start(broken, steps)
            wait_for_change(broken / "checkpoints/latest.npz", process)
            time.sleep(rng.uniform(0, 0.3))
            if kill % 3 == 0:
                wait_for_change(partial, process)
            process.kill()
            assert process.wait() == -signal.SIGKILL
            during_saves += partial.exists()
        for folder in (broken, whole):
            assert start(folder, steps).wait() == 0
        ours, theirs = (np.load(folder / "checkpoints/latest.npz") for folder in (broken, whole))
        same = all(np.array_equal(ours[n], theirs[n]) for n in ours if n != "state.json")
    verdict = "identical" if same else "DIFFERENT"
    print(f"{kills} kills, {during_saves} during a save: weights and optimiser are {verdict}.")
    sys.exit(not same)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
