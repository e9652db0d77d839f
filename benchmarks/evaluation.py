"""Time and memory of `bcn evaluate` on the built-in data, and on ten copies of it.

python -m benchmarks.evaluation RUN
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from bcn.backend import start_tensorflow
from bcn.data import store
from bcn.data.opening import open_data
from bcn.data.store import Dataset
from bcn.model_card import ModelCard


def repeated(source: Dataset, copies: int, folder: Path) -> None:
    (folder / "clips").mkdir(parents=True)
    keys = []
    for clip, key in enumerate(source.clips):
        for copy in range(copies):
            keys.append(replace(key, activity=f"{key.activity} {copy}"))
            stem = folder / "clips" / keys[-1].file_stem
            stem.with_suffix(".jpegs").symlink_to(
                source.folder / "clips" / f"{key.file_stem}.jpegs"
            )
            np.save(stem.with_suffix(".npy"), source.labels[source.clip_of_sample == clip])
    store.finish(folder, source.description, keys)


def main(run: str) -> None:
    start_tensorflow()
    source = open_data(None, ModelCard.read(run).config.network.image_px)
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as temporary:
            repeated(source, copies, Path(temporary, "data"))
            options = [f"--data={temporary}/data", f"--out={temporary}/out"]
            start = time.perf_counter()
            command = [sys.executable, "-m", "bcn", "evaluate", run, *options]
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
            assert status == 0
            seconds, memory_mb = time.perf_counter() - start, usage.ru_maxrss / 1024
        print(
            f"{copies * len(source):,} images in the dataset: {seconds:.0f} s, {memory_mb:.0f} MB"
        )


if __name__ == "__main__":
    main(sys.argv[1])
