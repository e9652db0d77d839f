"""Install bcn unpinned into new virtual environments, and run it in another project's directory.

python -m benchmarks.install {light,wheel,git}... [--python PYTHON...]

Every install runs `bcn predict` and `bcn motion` on a video. `wheel` and `git` also train, and load
the SavedModel. `git` installs the last commit, and trains in a clone without symlinks too; the
others install the working tree. It needs a package index, and about 4 GB for one full install.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import av
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
TINY_TRAINING = ["--steps=3", "--set=network.image_px=16", "--set=network.head_widths=[8]"]
SMALL_DATASET = ROOT / "tests/bcn/stored/format-1/dataset"
CLIP_FRAME_COUNT = 6
CLIP_FPS = 8
SAVED_MODEL_PROGRAM = """
import sys, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
pose_3d_mm = model.serving_default(tf.zeros((1, 256, 256, 3), tf.uint8))["pose_3d_mm"]
assert pose_3d_mm.shape == (1, 17, 3) and tf.reduce_all(tf.math.is_finite(pose_3d_mm))
"""


def light_packages() -> list[str]:
    """What docs/install.md installs beside `pip install --no-deps .`."""
    blocks = (ROOT / "docs/install.md").read_text().split("```")[1::2]
    [block] = [block.replace("\\\n", " ") for block in blocks if "--no-deps" in block]
    commands = re.findall(r"pip install (?!--no-deps)([^\n&#]+)", block)
    return [word for command in commands for word in shlex.split(command)]


def copy_checkout(folder: Path, links: bool = True) -> Path:
    """Without `links`, each is a file that holds its target, as Git leaves them on Windows."""
    for name in ("bcn", "data", "layers", "benchmarks"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=ignore)
    for path in (*ROOT.glob("*.py"), ROOT / "pyproject.toml", ROOT / "README.md", ROOT / "LICENSE"):
        shutil.copy(path, folder)
    for name in () if links else ("data", "layers"):
        (folder / "bcn" / name).unlink()
        (folder / "bcn" / name).write_text(f"../{name}")
    return folder


def build_wheel(checkout: Path) -> Path:
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", "dist", "."]
    subprocess.run(command, cwd=checkout, check=True)
    return next((checkout / "dist").glob("*.whl"))


def save_photo(path: Path) -> None:
    """A rendered person."""
    with Image.open(ROOT / "docs/prediction.png") as picture:
        picture.convert("RGB").crop((0, 0, picture.height, picture.height)).save(path)


def save_clip(path: Path, photo_path: Path) -> None:
    """Write a video that shows the image at `photo_path` for CLIP_FRAME_COUNT frames."""
    with av.open(path, "w") as video, Image.open(photo_path) as image:
        stream = video.add_stream("mpeg4", CLIP_FPS, width=image.width, height=image.height)
        for _ in range(CLIP_FRAME_COUNT):
            video.mux(stream.encode(av.VideoFrame.from_image(image)))
        video.mux(stream.encode())


def make_project(folder: Path) -> Path:
    """With modules of its own called data and layers, photo.jpg and clip.mp4."""
    folder.mkdir(exist_ok=True)
    for name in ("data", "layers"):
        (folder / f"{name}.py").write_text("OWNER = 'the project'\n")
    save_photo(folder / "photo.jpg")
    save_clip(folder / "clip.mp4", folder / "photo.jpg")
    return folder


def found_someone(out: Path) -> bool:
    return '"person_found": true' in json.dumps(json.loads((out / "poses.json").read_bytes()))


@dataclass(frozen=True)
class VirtualEnvironment:
    """A virtual environment, with the directories that its programs work and cache in."""

    directory: Path
    project_directory: Path
    cache_directory: Path

    def run_program(self, name: str, *arguments: str | Path, cwd: Path | None = None) -> None:
        """Run the program `name` in `cwd`, by default `project_directory`. Raise if it fails."""
        variables = os.environ | {"PYTHONPATH": "", "BCN_CACHE": str(self.cache_directory)}
        command = [self.directory / "bin" / name, *arguments]
        subprocess.run(command, cwd=cwd or self.project_directory, env=variables, check=True)

    def install_packages(self, *arguments: str | Path) -> None:
        """Run `pip install` with `arguments`, without compiling bytecode."""
        self.run_program("pip", "install", "--quiet", "--no-compile", *arguments)


def check_prediction(environment: VirtualEnvironment) -> None:
    """Check that `bcn predict` and `bcn motion` read every frame of a video, and write results."""
    project_directory = environment.project_directory
    environment.run_program("bcn", "predict", "clip.mp4", "--out=poses")
    poses = json.loads((project_directory / "poses/poses.json").read_bytes())["poses"]
    assert [pose["person_found"] for pose in poses] == [True] * CLIP_FRAME_COUNT
    with av.open(project_directory / "poses" / poses[0]["picture"]) as annotated_video:
        assert len(list(annotated_video.decode(video=0))) == CLIP_FRAME_COUNT
    environment.run_program("bcn", "motion", "clip.mp4", "--out=motion")
    assert (project_directory / "motion/person_0/joints.trc").exists()


def check_training(environment: VirtualEnvironment) -> None:
    """Check that the installed package trains, and that the run and its SavedModel load."""
    shutil.copy(ROOT / "train.py", environment.project_directory)
    environment.run_program("python", "train.py", "--variant=III", "--steps=20")
    [run_directory] = environment.project_directory.glob("runs/*")
    environment.run_program("python", "-c", SAVED_MODEL_PROGRAM, run_directory / "saved_model")
    environment.run_program(
        "bcn", "predict", "photo.jpg", "--model", run_directory, "--out=trained"
    )
    assert found_someone(environment.project_directory / "trained")


def check_clone_without_symlinks(environment: VirtualEnvironment, clone_directory: Path) -> None:
    """Check that train.py runs in a clone like Git for Windows', where it shadows the install."""
    clone_command = ["git", "clone", "--quiet", "--config=core.symlinks=false"]
    subprocess.run([*clone_command, ROOT, clone_directory], check=True)
    options = ["--preset=demo", f"--data={SMALL_DATASET}", *TINY_TRAINING]
    environment.run_program("python", "train.py", *options, cwd=clone_directory)


def check_install(method: str, python: str, directory: Path, cache_directory: Path) -> None:
    """Install bcn with the newest dependencies that its bounds allow, and check that it works.

    Args:
        method: "light", "wheel" or "git".
        python: The interpreter that creates the virtual environment.
        directory: An empty directory for the environment and all output.
        cache_directory: The value of $BCN_CACHE, which holds the rendered training data.

    Raises:
        subprocess.CalledProcessError: If a command fails.
        AssertionError: If a command's output is wrong.
    """
    environment = VirtualEnvironment(
        directory / "venv", make_project(directory / "project"), cache_directory
    )
    subprocess.run([python, "-m", "venv", environment.directory], check=True)
    if method == "light":
        environment.install_packages(*light_packages())
        environment.install_packages("--no-deps", copy_checkout(directory / "checkout"))
    elif method == "wheel":
        environment.install_packages(build_wheel(copy_checkout(directory / "checkout")))
    else:
        environment.install_packages(f"git+{ROOT.as_uri()}")
    size_gb = sum(path.lstat().st_size for path in environment.directory.rglob("*")) / 1e9
    check_prediction(environment)
    if method != "light":
        check_training(environment)
    if method == "git":
        check_clone_without_symlinks(environment, directory / "clone")
    print(f"Passed: the {method} install on {python}, {size_gb:.2f} GB.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="+", choices=("light", "wheel", "git"))
    parser.add_argument("--python", nargs="+", default=[sys.executable], help="default: this one")
    args = parser.parse_args()
    if missing_pythons := [python for python in args.python if not shutil.which(python)]:
        parser.error(f"--python: {', '.join(missing_pythons)} not found")
    for python in args.python:
        with tempfile.TemporaryDirectory() as cache_directory:
            for method in args.methods:
                with tempfile.TemporaryDirectory() as directory:
                    check_install(method, python, Path(directory), Path(cache_directory))


if __name__ == "__main__":
    main()
