"""Filling `transformer.Backbone` with DINOv2's pretrained weights."""

import hashlib
import math
import os
from pathlib import Path

import numpy as np
import safetensors.numpy
from keras import ops

from bcn.core.errors import InputError
from bcn.models.transformer import Backbone, Linear

REPOSITORY = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
WEIGHTS_FILE = "model.safetensors"
WEIGHTS_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
BACKBONE_VARIABLE = "BCN_BACKBONE"

Weights = dict[str, np.ndarray]


def weights_sha256() -> str:
    """Of the file that `load_dinov2` reads. Nothing is downloaded."""
    own = os.environ.get(BACKBONE_VARIABLE)
    return hashlib.sha256(_read_file()).hexdigest() if own else WEIGHTS_SHA256


def _read_file() -> bytes:
    """From the folder that $BCN_BACKBONE names, or else from Hugging Face, through its cache."""
    from huggingface_hub import hf_hub_download

    try:
        if folder := os.environ.get(BACKBONE_VARIABLE):
            return Path(folder, WEIGHTS_FILE).read_bytes()
        for again in (False, True):
            path = hf_hub_download(
                REPOSITORY, WEIGHTS_FILE, revision=REVISION, force_download=again
            )
            content = Path(path).read_bytes()
            if hashlib.sha256(content).hexdigest() == WEIGHTS_SHA256:
                return content
    except Exception as error:  # huggingface_hub passes on whatever its HTTP client raises
        raise _unavailable(f"cannot be loaded ({_describe_cause(error)})") from error
    raise _unavailable("is damaged")


def _describe_cause(error: BaseException) -> str:
    """Format the cause of `error` on one line. huggingface_hub wraps most in a generic error."""
    cause = error.__cause__ or error
    description = " ".join(f"{type(cause).__name__}: {cause}".split())
    if isinstance(cause, OverflowError):
        return f"{description}; lower HF_HUB_ETAG_TIMEOUT and HF_HUB_DOWNLOAD_TIMEOUT"
    return description


def _unavailable(cause: str) -> InputError:
    return InputError(
        f"The backbone in {os.environ.get(BACKBONE_VARIABLE) or REPOSITORY} {cause}.\n"
        f"Download {WEIGHTS_FILE} from huggingface.co/{REPOSITORY} into a folder, and set "
        f"{BACKBONE_VARIABLE} to that folder."
    )


def load_dinov2(backbone: Backbone) -> None:
    content = _read_file()
    try:
        weights = safetensors.numpy.load(content)
        if "embeddings.register_tokens" in weights:
            raise ValueError("The backbone has no place for registers.")
        _fill(backbone, {name: array.astype(np.float32) for name, array in weights.items()})
    except safetensors.SafetensorError as error:
        raise _unavailable("is damaged") from error
    except (KeyError, ValueError) as error:
        raise _unavailable("is not the one that this network needs") from error


def _positions(weights: Weights, grid: int) -> np.ndarray:
    """[1 + grid², width]: the class token with its position, then the patches' positions."""
    first, patches = np.split(weights["embeddings.position_embeddings"][0], [1])
    side = math.isqrt(len(patches))
    resized = ops.image.resize(
        patches.reshape(side, side, -1), (grid, grid), "bicubic", data_format="channels_last"
    )
    patches = ops.convert_to_numpy(resized).reshape(grid**2, -1)
    return np.vstack([first + weights["embeddings.cls_token"][0], patches])


def _fill(backbone: Backbone, weights: Weights) -> None:
    def fill(layer: Linear, sources: list[str], norm: str = "", scale: str = "") -> None:
        """Joins dense layers side by side, absorbing the norm before them or the scale after."""
        kernel = np.ascontiguousarray(np.vstack([weights[f"{name}.weight"] for name in sources]).T)
        bias = np.hstack([weights[f"{name}.bias"] for name in sources])
        if norm:
            bias = bias + weights[f"{norm}.bias"] @ kernel
            kernel = weights[f"{norm}.weight"][:, None] * kernel
        gain = weights[f"{scale}.lambda1"] if scale else 1
        layer.kernel.assign(gain * kernel)
        layer.bias.assign(gain * bias)

    backbone.positions.assign(_positions(weights, backbone.grid))
    projection = "embeddings.patch_embeddings.projection"
    filters = weights[f"{projection}.weight"]  # [width, 3, rows, columns]
    weights[f"{projection}.weight"] = filters.transpose(0, 2, 3, 1).reshape(len(filters), -1)
    fill(backbone.embed, [projection])
    for index, block in enumerate(backbone.blocks):
        at = f"encoder.layer.{index}"
        qkv = [f"{at}.attention.attention.{part}" for part in ("query", "key", "value")]
        fill(block.qkv, qkv, norm=f"{at}.norm1")
        fill(block.merge, [f"{at}.attention.output.dense"], scale=f"{at}.layer_scale1")
        fill(block.expand, [f"{at}.mlp.fc1"], norm=f"{at}.norm2")
        fill(block.contract, [f"{at}.mlp.fc2"], scale=f"{at}.layer_scale2")
