"""Training data for photographs: captured motion on random people, through random cameras."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bcn.body import crop
from bcn.core.errors import InputError
from bcn.core.files import write_text
from bcn.data import store
from bcn.data.human36m import ACTIVITIES
from bcn.data.motion.activities import perform
from bcn.data.motion.library import PoseLibrary
from bcn.data.render import looks, scenery
from bcn.data.render.backgrounds import random_backgrounds
from bcn.data.render.batches import CLOSE_UP_ZOOM, Shot, render_clips
from bcn.data.render.looks import Arrays
from bcn.data.render.renderer import Renderer, check_size
from bcn.data.render.staging import Staged
from bcn.data.store import ClipKey, Dataset, Description
from bcn.data.viewpoints import random_rotations, random_viewpoints

NAME = "rendered people on captured motion (not Human3.6M)"
VERSION = 4  # raise it whenever a request would be rendered differently
CLIP_IMAGES = 128
HELD_OUT_SUBJECT_SHARE = 0.1
HELD_OUT_IMAGE_SHARE = 0.025
# Two held-out groups, so that one can calibrate the error bars and the other test them.
HELD_OUT = ("held-out A", "held-out B")
EMPTY_SHARE = 0.1
# Poses that come without an image, for the part of a network that lifts 2D joints to 3D.
UNSEEN_PER_IMAGE, UNSEEN_AT_ONCE, MAX_UNSEEN = 20, 4096, 1_000_000


def render_wild(
    folder: Path,
    motion: dict[str, np.ndarray],
    photos: Sequence[np.ndarray],
    count: int,
    size_px: int,
    seed: int = 0,
) -> Dataset:
    """Renders about `count` training images, and a few more from held-out motion subjects.

    Args:
        motion: Each subject's poses, from `library.read_subjects`.
        photos: uint8 RGB backgrounds with nobody in them. There may be none.
    """
    if len(motion) < 3:
        raise InputError(
            f"The motion has {len(motion)} subjects, and holding some out needs 3. "
            "Name the files SUBJECT_CLIP.bvh."
        )
    check_size(size_px)
    digest = hashlib.sha256(repr((VERSION, count, size_px, seed, list(motion))).encode())
    for array in (*motion.values(), *photos):
        digest.update(array.tobytes())
    _claim(folder, digest.hexdigest())
    if store.is_dataset(folder):
        return Dataset(folder)

    rng = np.random.default_rng(seed)
    subjects = rng.permutation(sorted(motion)).tolist()
    each = max(1, round(HELD_OUT_SUBJECT_SHARE * len(subjects) / 2))
    groups = {"training": subjects[2 * each :]}
    groups |= dict(zip(HELD_OUT, (subjects[:each], subjects[each : 2 * each]), strict=True))
    clip_counts = dict.fromkeys(HELD_OUT, max(1, round(HELD_OUT_IMAGE_SHARE * count / CLIP_IMAGES)))
    clip_counts["training"] = -(-count // CLIP_IMAGES)

    def clips() -> Iterator[tuple[ClipKey, Shot]]:
        for index, (group, members) in enumerate(groups.items()):
            library = PoseLibrary(np.concatenate([motion[name] for name in members]), rng)
            if group == "training":
                parts = range(-(-min(UNSEEN_PER_IMAGE * count, MAX_UNSEEN) // UNSEEN_AT_ONCE))
                unseen = [_poses_without_images(library, rng, UNSEEN_AT_ONCE) for _ in parts]
                store.write_motion(folder, np.concatenate(unseen))
            for take in range(clip_counts[group]):
                take_rng = np.random.default_rng([seed, index, take])
                poses = library.draw(take_rng, CLIP_IMAGES)
                shot = random_shot(poses, photos, size_px, take_rng)
                yield ClipKey(group, "Mixed", take, "random"), shot

    keys = render_clips(folder, clips(), sum(clip_counts.values()), size_px)
    notes = [f"{group}: motion subjects {', '.join(sorted(groups[group]))}" for group in HELD_OUT]
    description = Description(
        NAME,
        size_px,
        axes=("camera", "body"),
        split="own",
        test_subjects=HELD_OUT,
        validation_subjects=HELD_OUT,
        axes_follow_crop=True,
        notes=[*notes, "The held-out groups choose the checkpoint, so they are validation data."],
    )
    return store.finish(folder, description, keys)


def _claim(folder: Path, request: str) -> None:
    """Lets only the same request resume in `folder`."""
    marker = folder / "request.sha256"
    if not any(folder.glob("*")):
        write_text(marker, request)
    if not marker.is_file() or marker.read_text() != request:
        raise InputError(f"{folder} holds something other than this render. Choose another --out.")


def random_shot(
    poses: np.ndarray, photos: Sequence[np.ndarray], size_px: int, rng: np.random.Generator
) -> Shot:
    """A scene of its own for each of `poses` [N, 19, 3, 3]."""
    count = len(poses)
    people = random_bodies(rng, count)
    staged = Staged.of(poses, people, random_rotations(rng, count), np.zeros((count, 3)))
    views = random_viewpoints(staged.joints_m, rng)
    scene = people | looks.random_outfits(rng, people)
    scene |= looks.random_lights(rng, count) | scenery.plain_scenery(count, size_px)
    scene |= scenery.random_camera_effects(rng, count, size_px)
    geometry, labels = replace(staged, pelvis_m=views.pelvis_m).seen_through(views.window)
    labels["picture_edges"] = scene["picture_edges"] = views.picture_edges
    labels["frame"] = np.arange(count)
    labels["person"] = scene["person"] = rng.random(count) > EMPTY_SHARE

    extent = crop.box_within(labels["pose_2d"], views.picture_edges)[:, 2:].max(axis=1)
    scene |= random_backgrounds(photos, count, size_px, rng)
    scene |= _random_obstacles(labels["pose_2d"], labels["person"] & (extent > 0.65), rng)
    scene |= geometry | {"crop_m": views.crop_m}
    # Close-ups are slower to draw, so they go into the same batches.
    order = np.argsort(views.crop_m)
    return {name: values[order] for name, values in scene.items()}, labels[order]


def random_bodies(rng: np.random.Generator, count: int) -> Arrays:
    return looks.random_people(rng, count) | {"stretch": looks.random_proportions(rng, count)}


def _poses_without_images(library: PoseLibrary, rng: np.random.Generator, count: int) -> np.ndarray:
    """[count, 17, 3] in mm, y up."""
    poses = library.draw(rng, count)
    return 1000 * Staged.of(poses, random_bodies(rng, count), np.eye(3), np.zeros(3)).joints_m


def example_images(count: int, size_px: int) -> np.ndarray:
    """uint8 RGB [count, size_px, size_px, 3] of people, always the same, and needing no files."""
    rng = np.random.default_rng(0)
    poses = [perform(name, rng.random(1), rng)[0] for name in np.resize(ACTIVITIES, count)]
    return Renderer(size_px, CLOSE_UP_ZOOM).render(
        random_shot(np.array(poses), [], size_px, rng)[0]
    )


def _random_obstacles(pose_2d: np.ndarray, close: np.ndarray, rng: np.random.Generator) -> Arrays:
    """Occluders on joints, and a bystander behind."""
    count = len(pose_2d)
    occluders = scenery.random_shapes(rng, count, scenery.OCCLUDERS, half_sizes=(0.04, 0.13))
    joints = rng.integers(pose_2d.shape[1], size=(count, scenery.OCCLUDERS))
    over_joints = pose_2d[np.arange(count)[:, None], joints] + rng.normal(
        0, 0.04, (*joints.shape, 2)
    )
    used = close[:, None] & (rng.random(joints.shape) < 0.15)
    occluders[..., :2] = np.where(used[..., None], over_joints, scenery.FAR_AWAY)

    aside = rng.choice([-1, 1], count) * rng.uniform(0.25, 0.55, count)
    shift = np.column_stack([aside, rng.normal(-0.05, 0.08, count)])
    shift[~close | (rng.random(count) > 0.15)] = scenery.FAR_AWAY
    return {"occluders": occluders, "bystander_shift": shift}
