"""Rendering clips of any length into a prepared dataset, in batches of one size."""

import functools
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from bcn.core.progress import track
from bcn.data import store
from bcn.data.render.looks import Arrays
from bcn.data.render.renderer import Renderer
from bcn.data.store import ClipKey

BATCH_SIZE = 16
CLOSE_UP_M = 1.15
CLOSE_UP_ZOOM = 2.0

# A clip's scenes, and its `store.LABEL` rows.
Shot = tuple[Arrays, np.ndarray]


def render_clips(
    folder: Path, clips: Iterable[tuple[ClipKey, Shot]], clip_count: int, size_px: int
) -> list[ClipKey]:
    """Writes the clips that `folder` does not hold yet, and gives the keys of all."""
    renderer_at = functools.cache(functools.partial(Renderer, size_px))
    keys = []
    for key, (scene, labels) in track(clips, "Rendering clips", clip_count):
        keys.append(key)
        if store.has_clip(folder, key):
            continue
        # The last batch wraps round to the clip's start, so that one compiled size serves all.
        padded = np.arange(len(labels) + -len(labels) % BATCH_SIZE) % len(labels)
        images = []
        for batch in padded.reshape(-1, BATCH_SIZE):
            part = {name: values[batch] for name, values in scene.items()}
            is_close = "crop_m" in part and part["crop_m"].min() < CLOSE_UP_M
            images.append(renderer_at(CLOSE_UP_ZOOM if is_close else 1.0).render(part))
        store.write_clip(folder, key, labels, np.concatenate(images)[: len(labels)])
    return keys
