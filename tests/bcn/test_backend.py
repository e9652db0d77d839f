"""The settings that `start_tensorflow` applies. conftest.py has called it."""

import os
import platform

import pytest
from tensorflow.python.framework import test_util

from bcn.backend import ONEDNN_VARIABLE


@pytest.mark.skipif(platform.machine() != "x86_64", reason="oneDNN is enabled only on x86-64")
def test_start_tensorflow_enables_onednn_by_default():
    assert test_util.IsMklEnabled() == (os.environ.get(ONEDNN_VARIABLE) != "0")
