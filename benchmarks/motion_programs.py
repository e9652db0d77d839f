"""Whether the real programs accept the files. `benchmarks.motion` runs it.

It needs a Python with `pip install opensim bpy`, a folder with `npm install gltf-validator
playwright-core`, and `chromium` on the PATH. The motion has a gap cut in it, and an awkward name.
Its files and a picture of the report stay in the node folder. Under NumPy 2, bpy 4.4 prints an
ImportError for its audio, which is harmless.
"""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from bcn import Predictor
from bcn.kinematics.measuring import motions
from bcn.kinematics.recording import Recording

HERE = Path(__file__).parent
NAME = "=Zoë's </script><img src=x onerror=alert(1)> $data.mp4"


def report(video: Path, predictor: Predictor, python: Path, node_folder: Path) -> None:
    recording = Recording.of(video, predictor.stream(video), None)
    track = max(recording.tracks.values(), key=len)
    time_s = recording.time_s[track.frame]
    kept = track[(time_s > 0.1) & ((time_s < 0.5) | (time_s > 0.7))]
    folder = node_folder.absolute() / "motion"
    shutil.rmtree(folder, ignore_errors=True)
    next(motions(replace(recording, name=NAME, tracks={0: kept}))).save(folder)
    check(folder, python, node_folder)


def check(folder: Path, python: Path, node_folder: Path) -> None:
    # Both bring their own native libraries, so each gets a process.
    for program in ("opensim", "blender"):
        subprocess.run([python, HERE / "motion_peers.py", program, folder], check=True, cwd=folder)
    modules = {"NODE_PATH": str(node_folder.absolute() / "node_modules")}
    command = ["node", HERE / "motion_browser.js", folder, shutil.which("chromium") or "chromium"]
    subprocess.run(command, check=True, env=os.environ | modules)
