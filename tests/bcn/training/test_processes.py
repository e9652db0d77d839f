"""Trainings that are killed, stopped, or spread over devices, each in real processes."""

import json
import signal
import socket
import time
from pathlib import Path

import numpy as np

from tests.bcn.toys import finish, start_python
from tests.bcn.training.toy_training import train, train_with_soap

SCRIPT = Path(__file__).with_name("toy_training.py")
STEPS = 60


def final_variables(folder):
    with np.load(folder / "checkpoints/latest.npz") as archive:
        assert json.loads(archive["state.json"])["step"] == STEPS
        return [archive[name] for name in archive if name != "state.json"]


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.0005)


def assert_same_update(folder, tmp_path):
    train(tmp_path / "one", STEPS, random=False)
    for many, one in zip(final_variables(folder), final_variables(tmp_path / "one"), strict=True):
        np.testing.assert_allclose(many, one, atol=2e-4)


def test_a_run_that_is_stopped_and_killed_ends_as_an_unbroken_one(tmp_path):
    folder = tmp_path / "broken"
    process = start_python(SCRIPT, folder, STEPS)
    wait_for(folder / "checkpoints/latest.npz", process)
    process.terminate()
    assert "The same command resumes" in finish(process, 128 + signal.SIGTERM)

    process = start_python(SCRIPT, folder, STEPS)
    wait_for(folder / "checkpoints/.partial-latest.npz", process)
    process.kill()
    assert "Resuming" in finish(process, -signal.SIGKILL)

    train(folder, STEPS, xla=False)
    train(tmp_path / "whole", STEPS)
    np.testing.assert_equal(final_variables(folder), final_variables(tmp_path / "whole"))


def test_two_devices_make_one_device_s_update_with_dropout_of_their_own(tmp_path):
    output = finish(start_python(SCRIPT, tmp_path / "two", STEPS, "two-devices", "exact", "xla"))
    assert "replicas 2" in output
    assert abs(float(output.split("difference")[1].split()[0])) > 1e-3
    assert_same_update(tmp_path / "two", tmp_path)
    kernels = json.loads(output.split("soap")[1].splitlines()[0])
    np.testing.assert_allclose(kernels, [*train_with_soap(xla=False)] * 2, atol=1e-4)


def start_workers(folder):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in (0, 1)]
    return [start_python(SCRIPT, folder, STEPS, "exact", TF_CONFIG=json.dumps(c)) for c in configs]


def test_two_workers_make_one_device_s_update_though_one_is_killed(tmp_path):
    folder = tmp_path / "two"
    chief, other = start_workers(folder)
    try:
        wait_for(folder / "checkpoints/latest.npz", chief)
        other.kill()
        assert "A worker was lost" in chief.communicate(timeout=120)[0]
    finally:
        for process in (chief, other):
            process.kill()
            process.wait()
    for output in map(finish, start_workers(folder)):
        assert "replicas 2" in output
        assert "Resuming" in output
    assert_same_update(folder, tmp_path)
