"""Keeps tests out of the user's cache, and starts TensorFlow as the commands do."""

import os

import pytest

from bcn.backend import start_tensorflow

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
if os.environ.get("KERAS_BACKEND", "tensorflow") == "tensorflow":
    start_tensorflow()


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory: pytest.TempPathFactory) -> None:
    os.environ["BCN_CACHE"] = str(tmp_path_factory.mktemp("cache"))
