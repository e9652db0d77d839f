"""The authors' augmentation, on the device: mirroring, hue and contrast."""

import keras
import numpy as np
from keras import ops

from bcn.body.geometry import MIRRORED_AXIS, Axes
from bcn.body.skeleton import SKELETON
from bcn.layers.types import Tensor

MAX_HUE_TURNS = 0.5
CONTRAST_RANGE = (0.5, 1.5)


def augment(
    batch: dict[str, Tensor], axes: Axes, seed: keras.random.SeedGenerator
) -> dict[str, Tensor]:
    """Mirrors half the samples, and draws one hue shift and one contrast for the whole batch."""

    def uniform(shape: tuple[Tensor, ...], low: float, high: float) -> Tensor:
        return keras.random.uniform(shape, low, high, dtype="float32", seed=seed)

    batch = mirror(batch, uniform((ops.shape(batch["images"])[0],), 0, 1) < 0.5, axes)
    hue_turns, contrast = uniform((), -MAX_HUE_TURNS, MAX_HUE_TURNS), uniform((), *CONTRAST_RANGE)
    return batch | {"images": recolour(batch["images"], hue_turns, contrast)}


def mirror(batch: dict[str, Tensor], chosen: Tensor, axes: Axes) -> dict[str, Tensor]:
    """Mirrors the images and labels of the samples that are `chosen` [N]."""
    signs = np.where(np.arange(3) == MIRRORED_AXIS[axes], -1, 1).astype("float32")
    pose_3d_mm, pose_2d = (
        ops.take(batch[name], np.array(SKELETON.mirror), axis=1)
        for name in ("pose_3d_mm", "pose_2d")
    )
    mirrored = {
        "images": ops.flip(batch["images"], axis=2),
        "pose_3d_mm": pose_3d_mm * signs,
        "pose_2d": pose_2d * np.array([-1, 1], "float32") + np.array([1, 0], "float32"),
    }
    count = ops.shape(chosen)[0]
    rows = ops.arange(count, dtype="int32") + count * ops.cast(chosen, "int32")
    return batch | {
        name: ops.take(ops.concatenate([batch[name], new]), rows, axis=0)
        for name, new in mirrored.items()
    }


def recolour(images: Tensor, hue_turns: Tensor, contrast: Tensor) -> Tensor:
    """Turns the hue of RGB images [N, H, W, 3], then scales each channel about its mean."""
    # With each channel in one run of memory, every operation below is vectorised.
    planes = ops.transpose(ops.reshape(images, (-1, 3)))
    planes = ops.reshape(ops.cast(planes, "float32"), (3, -1, images.shape[1] * images.shape[2]))
    red, green, blue = ops.unstack(planes)
    high = ops.maximum(ops.maximum(red, green), blue)
    chroma = high - ops.minimum(ops.minimum(red, green), blue)
    # The hue in sixths of a turn, times the chroma.
    sector = ops.where(green == high, blue - red + 2 * chroma, red - green + 4 * chroma)
    sector = ops.where(red == high, green - blue, sector)
    hue = sector / (6 * chroma + 1e-12) + hue_turns
    channels = []
    for own_hue in (0, 1 / 3, 2 / 3):
        offset = hue - own_hue
        channel = high - chroma * ops.clip(6 * ops.abs(offset - ops.floor(offset + 0.5)) - 1, 0, 1)
        channels.append(contrast * channel + (1 - contrast) * ops.mean(channel, 1, keepdims=True))
    planes = ops.reshape(ops.stack(channels), (3, -1))
    return ops.reshape(ops.transpose(planes), (-1, *images.shape[1:]))
