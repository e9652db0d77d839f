"""A small dataset of stick figures, and networks that train on it in seconds."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from bcn.body import crop
from bcn.config import LiftedConfig, ModernConfig, PaperConfig
from bcn.data import human36m, store
from bcn.data.motion.activities import perform
from bcn.data.protocols import tested_frames
from bcn.data.render.looks import random_people
from bcn.data.render.staging import Staged
from bcn.data.store import ClipKey, Description
from bcn.data.viewpoints import camera_rotation
from bcn.media.drawing import draw_skeleton

ROOT = Path(__file__).parents[2]
SIZE_PX = 32
PAPER = PaperConfig(image_px=SIZE_PX, kernel_px=3, channels=(8, 8, 8), head_widths=(32,))
PATCH_SETTINGS = {"image_px": 28, "patch_px": 7, "backbone_width": 12, "backbone_heads": 2}
PATCH_SETTINGS |= {"taps": (1, 2), "width": 12, "heads": 2, "blocks": 1, "capsule_dim": 6}
PATCH_SETTINGS |= {"lifting_width": 16}
MODERN = ModernConfig(**PATCH_SETTINGS)
LIFTED = LiftedConfig(**PATCH_SETTINGS, adapted_blocks=1, lifter_blocks=1)


def flags(network, *names):
    values = {name: str(getattr(network, name)).strip("()") for name in names}
    tuples = {name: isinstance(getattr(network, name), tuple) for name in names}
    texts = {n: f"[{v.rstrip(',')}]" if tuples[n] else v for n, v in values.items()}
    return [f"--set=network.{name}={text}" for name, text in texts.items()]


TINY = ["--preset=demo", "--batch-size=8", "--set=recipe.precision=float32"]
TINY += flags(PAPER, "image_px", "kernel_px", "channels", "head_widths")


def stick_figures(folder, subjects=human36m.SUBJECTS, frames=range(66), name="stick figures"):
    rng, keys = np.random.default_rng(0), []
    clips = subjects, ("Greeting", "Sitting"), (1,), human36m.CAMERAS[2:]
    for key in itertools.starmap(ClipKey, itertools.product(*clips)):
        kept = np.array(frames)
        kept = kept[(kept % 5 == 0) | tested_frames(key.subject, key.take, key.camera, kept)]
        count = len(kept)
        to_camera = camera_rotation(rng.uniform(-40, 40, count), np.zeros(1), np.zeros(1))
        poses = perform(key.activity, rng.random(count), rng)
        staged = Staged.of(
            poses, random_people(rng, count), to_camera, np.tile([0, 0, 5], (count, 1))
        )
        _, labels = staged.seen_through(crop.window_around(crop.box_around(staged.rays)))
        labels["frame"], labels["training"] = kept, kept % 5 == 0
        images = np.zeros((count, SIZE_PX, SIZE_PX, 3), np.uint8)
        for image, pose_2d in zip(images, labels["pose_2d"], strict=True):
            draw_skeleton(image, SIZE_PX * pose_2d)
        store.write_clip(folder, key, labels, images)
        keys.append(key)
    return store.finish(folder, Description(name, SIZE_PX, ("body", "camera"), "protocols"), keys)


def fill_backbone(network):
    rng = np.random.default_rng(0)
    for weight in network.backbone.weights:
        weight.assign(rng.normal(0, 0.2, weight.shape).astype("float32"))


def standing_mm():
    """Someone who faces the camera, in its axes."""
    rng = np.random.default_rng(0)
    pose, facing = perform("Walking", np.zeros(1), rng), camera_rotation(*np.zeros((3, 1)))
    return 1000 * Staged.of(pose, random_people(rng, 1), facing, np.zeros(3)).joints_m[0]


def standing_px():
    return standing_mm()[:, :2] / 10


def random_batch(size_px, count=4, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "images": rng.integers(256, size=(count, size_px, size_px, 3), dtype=np.uint8),
        "pose_3d_mm": rng.normal(0, 300, (count, 17, 3)).astype("float32"),
        "pose_2d": rng.random((count, 17, 2), "float32"),
        "person": np.ones(count, "float32"),
    }


def start_python(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, status=0):
    try:
        output, _ = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == status, output
    return output
