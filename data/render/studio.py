"""The built-in dataset: rendered people in the shape of Human3.6M. It is not Human3.6M."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bcn.body import crop
from bcn.data import human36m, store
from bcn.data.motion.activities import perform
from bcn.data.protocols import tested_frames
from bcn.data.render import looks, scenery
from bcn.data.render.batches import Shot, render_clips
from bcn.data.render.staging import Staged
from bcn.data.store import ClipKey, Dataset, Description
from bcn.data.viewpoints import camera_rotation

NAME = "built-in rendered people (not Human3.6M)"
FRAMES_PER_TAKE = 150

CAMERA_HEADINGS_DEG = dict(zip(human36m.CAMERAS, (160, 20, -160, -20), strict=True))
CAMERA_PITCH_DEG = 12.0
CAMERA_DISTANCE_M = 5.2


def render_studio(folder: Path, size_px: int, frames_per_take: int = FRAMES_PER_TAKE) -> Dataset:
    """Renders 7 subjects x 15 activities x 2 takes x 4 cameras, the same every time."""
    takes = list(itertools.product(human36m.SUBJECTS, human36m.ACTIVITIES, human36m.TAKES))
    clips = (
        clip
        for index, take in enumerate(takes)
        for clip in _film_take(*take, np.random.default_rng([1, index]), size_px, frames_per_take)
    )
    keys = render_clips(folder, clips, len(takes) * len(human36m.CAMERAS), size_px)
    description = Description(NAME, size_px, axes=("body", "camera"), split="protocols")
    return store.finish(folder, description, keys)


def _film_take(
    subject: str, activity: str, take: int, rng: np.random.Generator, size_px: int, length: int
) -> Iterator[tuple[ClipKey, Shot]]:
    cast = looks.random_people(np.random.default_rng(5), len(human36m.SUBJECTS))
    person = {name: values[[human36m.SUBJECTS.index(subject)]] for name, values in cast.items()}
    look = person | looks.random_outfits(rng, person) | looks.random_lights(rng, 1)
    times = np.linspace(0, 1, length)
    poses = perform(activity, times, rng)
    heading_deg = rng.uniform(0, 360) + rng.choice([-1, 1]) * rng.uniform(150, 400) * times
    path_m = rng.uniform(0.3, 1.0) * np.column_stack(
        [np.cos(np.radians(heading_deg)), 0 * times, -np.sin(np.radians(heading_deg))]
    )
    for camera, camera_heading_deg in CAMERA_HEADINGS_DEG.items():
        every_frame = np.arange(length)
        training = every_frame % human36m.TRAINING_FRAME_STEP == 0
        frames = every_frame[training | tested_frames(subject, take, camera, every_frame)]
        angles_deg = np.full(1, camera_heading_deg), np.full(1, CAMERA_PITCH_DEG), np.zeros(1)
        pelvis_m = path_m[frames] @ camera_rotation(*angles_deg)[0].T + [0, 0, CAMERA_DISTANCE_M]
        to_camera = camera_rotation(angles_deg[0] + heading_deg[frames], *angles_deg[1:])
        scene = {name: values.repeat(len(frames), axis=0) for name, values in look.items()}
        staged = Staged.of(poses[frames], scene, to_camera, pelvis_m)
        geometry, labels = staged.seen_through(crop.window_around(crop.box_around(staged.rays)))
        labels["frame"], labels["training"] = frames, training[frames]
        scene |= geometry | scenery.plain_scenery(len(frames), size_px)
        scene["backdrop"][:] = _room(size_px)
        yield ClipKey(subject, activity, take, camera), (scene, labels)


def _room(size_px: int) -> np.ndarray:
    """A pale wall that fades into a reddish floor."""
    floor = np.linspace(-1, 2, size_px).clip(0, 1)[:, None, None]
    return (1 - floor) * np.array([170, 175, 165]) + floor * np.array([160, 125, 120])
