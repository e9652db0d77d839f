"""The wheel, used in someone else's project with only the packages that an install brings."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from packaging.requirements import Requirement

from bcn.cli.main import COMMANDS
from benchmarks import install
from benchmarks.install import ROOT

DATASET = ROOT / "tests/bcn/stored/format-1/dataset"
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    checkouts = [
        install.copy_checkout(tmp_path_factory.mktemp("checkout"), links) for links in (True, False)
    ]
    with ThreadPoolExecutor() as pool:
        return list(pool.map(install.build_wheel, checkouts))


def test_the_wheel_holds_all_of_bcn_and_nothing_else(wheels):
    expected = {
        f"{prefix}{path.relative_to(ROOT).as_posix()}"
        for prefix, folder in (("", "bcn"), ("bcn/", "data"), ("bcn/", "layers"))
        for path in (ROOT / folder).rglob("*.*")
        if "__pycache__" not in path.parts
    }
    assert "bcn/data/render/body.npz" in expected
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def link_packages(requirements, site, extras=("",), seen=None):
    """Links what pip would install for `requirements` from this environment into `site`."""
    seen = set() if seen is None else seen
    for wanted in map(Requirement, requirements):
        applies = not wanted.marker or any(wanted.marker.evaluate({"extra": e}) for e in extras)
        if applies and (key := (wanted.name, *wanted.extras)) not in seen:
            seen.add(key)
            package = importlib.metadata.distribution(wanted.name)
            for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (site / name).is_symlink():
                    (site / name).symlink_to(package.locate_file(name))
            link_packages(package.requires or (), site, ("", *wanted.extras), seen)


def installed(wheel, requirements, folder):
    """Gives a function that runs Python in a project, with nothing else installed."""
    site, project = folder / "site", install.make_project(folder / "project")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    link_packages(requirements, site)
    empty = dict.fromkeys(("HOME", "BCN_CACHE", "HF_HOME"), str(folder / "home"))
    environment = os.environ | empty | {"PYTHONPATH": str(site), "HF_HUB_OFFLINE": "1"}

    def python(*arguments, status=0):
        command = [sys.executable, "-S", *arguments]
        done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr

    return python


def test_the_light_install_predicts_offline_and_leaves_its_host_alone(wheels, tmp_path):
    python = installed(wheels[1], install.light_packages(), tmp_path)
    assert not list(tmp_path.glob("site/tensorflow*"))
    python("-m", "bcn", "predict", "photo.jpg", "--out=poses")
    assert install.found_someone(tmp_path / "project/poses")
    python("-m", "bcn", "motion", "clip.mp4", "--out=motion")
    assert "pip install" in python("-m", "bcn", "train", status=2)
    program = """
import logging, os, signal, cv2, PIL.Image

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    settings = PIL.Image.MAX_IMAGE_PIXELS, cv2.getNumThreads(), logging.root.handlers[:]
    return dict(os.environ), os.fstat(2).st_ino, handlers, settings

before = state()
import bcn, data, layers
assert bcn.Predictor().predict("photo.jpg")[0].person_found
assert data.OWNER == layers.OWNER and state() == before
"""
    python("-c", program)


def test_the_full_install_trains(wheels, tmp_path):
    python = installed(wheels[0], DEPENDENCIES, tmp_path)
    options = ["--preset=demo", f"--data={DATASET}", "--out=run", *install.TINY_TRAINING]
    assert python("-m", "bcn", "train", *options) == ""
    assert (tmp_path / "project/run/saved_model/saved_model.pb").exists()


def test_scripts_run_in_checkout_without_symlinks(wheels, tmp_path):
    python = installed(wheels[1], DEPENDENCIES, tmp_path)
    checkout = install.copy_checkout(tmp_path / "checkout", links=False)
    options = ["--preset=demo", f"--data={DATASET}", "--out=run", *install.TINY_TRAINING]
    assert python(checkout / "train.py", *options) == ""

    shutil.rmtree(tmp_path / "site/bcn")  # The checkout needs only bcn's dependencies.
    assert python(checkout / "evaluate.py", "run", "--out=evaluation") == ""
    assert (tmp_path / "project/evaluation/metrics.json").exists()


@pytest.mark.parametrize("command", COMMANDS)
def test_help_without_dependencies_prints_no_traceback(command):
    command_line = [sys.executable, "-S", "-E", "-m", "bcn", command, "--help"]
    result = subprocess.run(command_line, cwd=ROOT, capture_output=True, text=True)
    assert result.stdout.startswith("usage:") or re.fullmatch(
        r"error: This needs \w+, .* `pip install \.` .*\n", result.stderr
    )
