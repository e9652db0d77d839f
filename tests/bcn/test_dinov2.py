import functools
import shutil
import socket
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

from bcn.config import ModernConfig
from bcn.core.errors import InputError
from bcn.data.store import Dataset
from bcn.models import dinov2
from bcn.models.modern import pack_features
from bcn.models.transformer import Backbone
from bcn.trained import TrainedModel
from bcn.training.feature_cache import FeatureCache

STORED = Path(__file__).with_name("stored") / "format-1"
TINY = ModernConfig(image_px=8, patch_px=2, backbone_width=8, backbone_heads=2, taps=(1, 2))


@pytest.fixture
def weights_file(tmp_path, monkeypatch):
    """A small random DINOv2, as Hugging Face stores one, with positions for 7 x 7 patches."""
    folder = shutil.copytree(STORED / "backbone", tmp_path / "backbone")
    monkeypatch.setenv("BCN_BACKBONE", str(folder))
    monkeypatch.setenv("BCN_CACHE", str(tmp_path / "cache"))
    return folder / "model.safetensors"


def loaded(config=TINY):
    backbone = Backbone(config)
    backbone.build()
    dinov2.load_dinov2(backbone)
    return backbone


def test_our_transformer_computes_what_keras_hub_did(weights_file):
    """The output is that of keras-hub 0.32's DINOV2Backbone, from the same file and images."""
    images = np.random.default_rng(0).random((2, 8, 8, 3), "float32")
    expected = np.load(weights_file.with_name("keras_hub_output.npy"))[:, 1:]
    np.testing.assert_allclose(loaded()(images)[..., -8:], expected, atol=1e-5)


def test_the_weights_are_those_that_stored_runs_were_trained_on(weights_file):
    stored = TrainedModel.load(STORED / "modern").network.backbone
    for ours, theirs in zip(loaded().weights, stored.non_trainable_weights, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-6, rtol=0)


def test_an_unusable_backbone_says_how_to_supply_one(weights_file):
    remedy = r"\.\nDownload model\.safetensors .* set BCN_BACKBONE"
    for other in (replace(TINY, backbone_width=4), replace(TINY, taps=(3,))):
        with pytest.raises(InputError, match=f"this network needs{remedy}"):
            loaded(other)
    weights_file.write_bytes(weights_file.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"damaged{remedy}"):
        loaded()
    weights_file.unlink()
    with pytest.raises(InputError, match=f"FileNotFoundError.*safetensors..{remedy}"):
        loaded()


def test_a_download_is_pinned_and_fetched_again_if_damaged(weights_file, monkeypatch):
    monkeypatch.setattr(dinov2, "WEIGHTS_SHA256", dinov2.weights_sha256())
    monkeypatch.delenv("BCN_BACKBONE")

    def download(repository, name, revision, force_download):
        assert len(revision) == 40
        return weights_file if force_download else weights_file.with_name("config.json")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert loaded().positions.numpy().any()
    weights_file.write_bytes(b"something else")
    with pytest.raises(InputError, match="damaged"):
        loaded()


@pytest.mark.parametrize(
    ("constant_name", "value", "expected_cause"),
    [
        ("HF_HUB_ETAG_TIMEOUT", 10**14, "OverflowError: .* lower HF_HUB_ETAG_TIMEOUT"),
        ("HF_HUB_OFFLINE", True, "offline mode is enabled"),
    ],
)
def test_download_error_names_its_cause(
    constant_name, value, expected_cause, tmp_path, monkeypatch
):
    monkeypatch.delenv("BCN_BACKBONE", raising=False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, constant_name, value)
    with socket.create_server(("127.0.0.1", 0)) as server:
        endpoint = f"http://127.0.0.1:{server.getsockname()[1]}"
        download_locally = functools.partial(
            huggingface_hub.hf_hub_download, endpoint=endpoint, cache_dir=tmp_path
        )
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_locally)
        with pytest.raises(InputError, match=expected_cause) as raised:
            loaded()
    assert len(str(raised.value).splitlines()) == 2


def test_cached_features_follow_the_backbone_and_are_repaired(weights_file):
    dataset, rows = Dataset(STORED / "dataset"), np.array([3, 20])

    def assert_fresh():
        cache = FeatureCache(dataset, rows, TINY)
        expected = pack_features(loaded()(dataset.images(rows, 8).astype("float32") / 255))
        assert np.abs(cache[rows] - np.asarray(expected, float)).mean() < 1
        return cache

    (assert_fresh().folder / "0.int8").write_bytes(b"cut off")
    assert_fresh()
    weights = safetensors.numpy.load_file(weights_file)
    safetensors.numpy.save_file({name: -array for name, array in weights.items()}, weights_file)
    assert_fresh()
