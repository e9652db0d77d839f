import random
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from bcn.backend import expects_gpu
from bcn.core.errors import InputError
from bcn.training import devices
from tests.bcn.toys import finish, start_python
from tests.bcn.training.test_loop import RECIPE, fit_slope

without_gpu = pytest.mark.skipif(devices.has_gpu(), reason="needs a machine with no GPU")


@pytest.fixture
def driver(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    devices.strategy.cache_clear()


@without_gpu
def test_a_driver_with_no_usable_gpu_stops_training_unless_the_cpu_is_chosen(
    driver, tmp_path, monkeypatch, capsys
):
    with pytest.raises(InputError, match=r"(?s)\[cuda\].*CUDA_VISIBLE_DEVICES=-1"):
        fit_slope(tmp_path / "run")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert not expects_gpu()
    capsys.readouterr()
    assert fit_slope(tmp_path / "run", recipe=replace(RECIPE, precision="float32")) < 0
    assert capsys.readouterr().out.startswith("Computing on the CPU, in float32.")


@without_gpu
def test_beside_a_driver_tensorflow_may_say_why_cuda_failed(driver, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    program = """
import os, bcn.backend
bcn.backend.start_tensorflow()
assert os.environ["KERAS_BACKEND"] == "jax" and "TF_CPP_MIN_LOG_LEVEL" not in os.environ
"""
    output = finish(start_python("-c", program, KERAS_BACKEND="jax"))
    assert "cuda" in output.lower() or not tf.test.is_built_with_cuda()


def test_float32_is_exact_in_training_and_the_host_keeps_its_own_state(tmp_path):
    experimental, seen = tf.config.experimental, []

    def validate(model):
        seen.append(experimental.tensor_float_32_execution_enabled())
        return 0.0

    before = random.getstate(), np.random.get_state()  # noqa: NPY002
    with devices.arithmetic_scope("bfloat16"):
        fit_slope(tmp_path, recipe=replace(RECIPE, precision="float32"), validate=validate)
        assert experimental.tensor_float_32_execution_enabled()
    assert set(seen) == {False}
    np.testing.assert_equal((random.getstate(), np.random.get_state()), before)  # noqa: NPY002
