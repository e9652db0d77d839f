"""Kills `bcn predict` at random moments, and checks that it ends as an unbroken run does.

python -m benchmarks.predict_survival INPUT... [--kills 10]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def finished_pictures(out: Path) -> dict[str, int]:
    """When each picture that poses.json names was written. A missing one is an error."""
    path = out / "poses.json"
    poses = json.loads(path.read_text())["poses"] if path.exists() else []
    names = {pose["picture"] for pose in poses} - {None}
    return {name: (out / name).stat().st_mtime_ns for name in names}


def contents(out: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in out.iterdir()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--kills", type=int, default=10)
    args = parser.parse_args()
    command = [sys.executable, "-m", "bcn", "predict", *args.inputs, "--out"]
    with tempfile.TemporaryDirectory() as folder:
        unbroken, broken = Path(folder, "unbroken"), Path(folder, "broken")
        start_s = time.perf_counter()
        subprocess.run([*command, unbroken], check=True)
        whole_s = time.perf_counter() - start_s
        finished: dict[str, int] = {}
        for kill in range(args.kills):
            process = subprocess.Popen([*command, broken])
            time.sleep(random.uniform(0, 1.5 * whole_s / args.kills))
            process.kill()
            status = process.wait()
            finished = finished_pictures(broken) | finished
            print(f"kill {kill + 1}: status {status}, {len(finished)} files in poses.json")
        subprocess.run([*command, broken], check=True)
        repeated = finished.items() - finished_pictures(broken).items()
        is_same = contents(broken) == contents(unbroken)
    print(f"the same bytes as an unbroken run: {is_same}; finished files repeated: {len(repeated)}")
    sys.exit(not is_same or bool(repeated))


if __name__ == "__main__":
    main()
