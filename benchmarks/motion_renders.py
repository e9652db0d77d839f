"""Rendered videos with exact labels, for `benchmarks.motion`: six movements from three views.

python -m benchmarks.motion_renders BVH_FOLDER BACKGROUNDS_FOLDER OUT_FOLDER

BVH_FOLDER holds CMU's clips on the Daz skeleton, at 6 frames a second and in centimetres. Each
video gets a NAME.npz like those of the real clips, which also holds the height and focal length.
"""

import argparse
import itertools
from pathlib import Path

import cv2
import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, RotationSpline

from bcn.body import crop
from bcn.body.skeleton import SKELETON
from bcn.data.motion import activities
from bcn.data.motion.bvh import POSES_PER_SECOND, read_bvh
from bcn.data.render import looks
from bcn.data.render.backgrounds import read_backgrounds
from bcn.data.render.body import load_body
from bcn.data.render.renderer import Renderer
from bcn.data.render.staging import WORLD_UP, Staged
from bcn.data.viewpoints import camera_rotation
from bcn.media.video_writer import VideoWriter

FPS, RENDER_PX, BATCH = 24, 288, 8
# The camera's heading from the way that the person first faces, and how far it looks down.
VIEWS_DEG = {"front": (0, 6), "side": (90, 6), "above": (40, 40)}
# A clip, and its first and last second.
CAPTURED = {
    "walk": ("02_01", 0, 2.6),
    "stroll": ("07_04", 0, 3.5),
    "lunges": ("144_17", 3, 7),
    "jacks": ("13_30", 0, 3),
}
SQUAT = activities.CROUCH | {"hip": 100, "knee": 105, "arm_raise": 75, "elbow": 35}
SEATED = activities.CHAIR | dict(zip(activities.ARM_ANGLES, activities.FOLDED, strict=True))
ANKLES = SKELETON.indices("ankle")
CAPTURED_LEG_CM = 82.0  # of the Daz skeleton, from hip to ankle


class CutOut(Renderer):
    def call(self, scene: dict) -> np.ndarray:
        """RGB and coverage, [B, 4, size, size]."""
        return self._draw_people(scene, scene["texture"])


def captured(path: Path, start_s: float, end_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Poses [N, 19, 3, 3] that start facing +z, and the root's path [N, 3] in leg lengths."""
    poses, rows = read_bvh(path), path.read_text().split("Frame Time")[1].splitlines()[2:]
    known_s, times_s = np.arange(len(poses)) / POSES_PER_SECOND, np.arange(start_s, end_s, 1 / FPS)
    root = CubicSpline(known_s, np.loadtxt(rows)[:, :3])(times_s) / CAPTURED_LEG_CM
    splines = (RotationSpline(known_s, Rotation.from_matrix(bone)) for bone in poses.swapaxes(0, 1))
    poses = np.stack([spline(times_s).as_matrix() for spline in splines], axis=1)
    forward = poses[: FPS // 2, 0, :, 2].mean(axis=0)
    turn = Rotation.from_euler("y", -np.arctan2(forward[0], forward[2])).as_matrix()
    poses[:, 0] = turn @ poses[:, 0]
    return poses, root @ turn.T


def twice(start: activities.Posture, end: activities.Posture, lean_deg: float) -> np.ndarray:
    """Poses of going from one posture to another and back twice, leaning forward on the way."""
    share = np.clip(0.5 - 0.58 * np.cos(np.linspace(0, 4 * np.pi, 4 * FPS)), 0, 1)[:, None]
    start, end = (
        dict.fromkeys(activities.WANDER_DEG, 0) | activities.STAND | p for p in (start, end)
    )
    angles = {name: (1 - share) * np.full(2, start[name]) + share * end[name] for name in start}
    angles["hip_out"][:] = 7  # so that both feet stay where they are
    for name in ("tilt", "hip"):
        angles[name] += lean_deg * np.sin(np.pi * share)
    return activities._pose(angles)


def film(
    path: Path,
    poses: np.ndarray,
    root: np.ndarray | None,
    view_deg: tuple[int, int],
    photo: np.ndarray,
    renderer: CutOut,
    rng: np.random.Generator,
) -> None:
    """Writes the video and its labels. With no `root`, the feet stay in one place."""
    person = looks.random_people(rng, 1) | {"stretch": looks.random_proportions(rng, 1)}
    look = person | looks.random_outfits(rng, person) | looks.random_lights(rng, 1)
    scene = {name: values.repeat(len(poses), axis=0) for name, values in look.items()}
    joints_m = Staged.of(poses, scene, np.eye(3), np.zeros(3)).joints_m
    height_m, leg_m = _height_and_leg_m(person)
    root_m = -joints_m[:, ANKLES].mean(axis=1) if root is None else leg_m * root
    world_m = joints_m + root_m[:, None]
    middle_m = (world_m.min(axis=(0, 1)) + world_m.max(axis=(0, 1))) / 2

    angles_deg = np.array([*view_deg, 0]) + rng.normal(0, [6, 3, 1])
    to_camera = camera_rotation(*angles_deg[:, None])[0]
    around_m = (world_m - middle_m) @ to_camera.T
    is_wide = np.ptp(around_m[..., 0]) > np.ptp(around_m[..., 1])
    size_px = np.array([1280, 720] if is_wide else [720, 1280])
    focal_px = rng.uniform(0.6, 0.95) * np.hypot(*size_px)
    needed_m = (np.abs(around_m[..., :2]) + 0.2) * focal_px / (0.42 * size_px) - around_m[..., 2:]
    pelvis_m = around_m[:, 0] + [0, 0, max(needed_m.max(), 3.0)]
    staged = Staged.of(poses, scene, to_camera, pelvis_m)
    windows_px = crop.window_around(crop.box_around(focal_px * staged.rays), 1.35).round()
    scene |= staged.seen_through(windows_px / focal_px)[0]
    texture = cv2.resize(photo, (RENDER_PX, RENDER_PX)).transpose(2, 0, 1) / 255
    scene["texture"] = np.broadcast_to(texture, (len(poses), *texture.shape))

    backdrop = cv2.resize(photo, size_px).astype(np.float32)
    with VideoWriter(path, FPS) as writer:
        for first in range(0, len(poses), BATCH):
            rows = np.arange(first, first + BATCH) % len(poses)
            layers = renderer.render({name: values[rows] for name, values in scene.items()})
            for layer, window in zip(layers, windows_px[first:], strict=False):
                writer.write(_paste(backdrop, layer, window[:2] + size_px / 2, window[2]))
    np.savez(
        path.with_suffix(".npz"),
        joints=SKELETON.joints,
        frame=np.arange(len(poses)),
        world_mm=1000 * world_m,
        pose_3d_mm=1000 * staged.joints_m,
        up=to_camera @ WORLD_UP,
        height_m=height_m,
        focal_px=focal_px,
    )


def _height_and_leg_m(person: looks.Arrays) -> tuple[float, float]:
    body = load_body()
    bones, joints_m = body.pose(
        np.tile(np.eye(3), (1, 19, 1, 1)), person["build"], person["stretch"]
    )
    rest_m = body.vertices_m[0] + np.tensordot(person["build"][0], body.vertices_m[1:], 1)
    upwards = body.skin_weights @ bones[0, :, 1]
    heights_m = (upwards[:, :3] * rest_m).sum(axis=1) + upwards[:, 3]
    lengths_m = np.ptp(heights_m[body.parts == 0]), -joints_m[0, ANKLES[0], 1]
    return tuple(person["scale"][0] * np.array(lengths_m))


def _paste(
    backdrop: np.ndarray, layer: np.ndarray, corner_px: np.ndarray, side_px: float
) -> np.ndarray:
    layer = np.dstack([*(layer[:3].clip(0, 1) * layer[3]), layer[3]])
    zoom = side_px / RENDER_PX
    matrix = np.column_stack([zoom * np.eye(2), corner_px + (zoom - 1) / 2])
    layer = cv2.warpAffine(cv2.GaussianBlur(layer, (3, 3), 0.6), matrix, backdrop.shape[1::-1])
    cover = cv2.cvtColor(layer[..., 3], cv2.COLOR_GRAY2RGB)
    return cv2.convertScaleAbs(
        backdrop * (1 - cover) + 255 * cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB)
    )


def render_all(bvh: Path, backgrounds: Path, out: Path) -> None:
    movements = {
        name: captured(next(bvh.rglob(f"{clip}.bvh")), *span)
        for name, (clip, *span) in CAPTURED.items()
    }
    movements |= {"squat": (twice({}, SQUAT, 5), None), "sts": (twice(SEATED, {}, 28), None)}
    photos, renderer = read_backgrounds(backgrounds), CutOut(RENDER_PX)
    for seed, (name, view) in enumerate(itertools.product(movements, VIEWS_DEG)):
        path, rng = out / f"{name}_{view}.mp4", np.random.default_rng(seed)
        if not path.with_suffix(".npz").exists():
            photo = photos[rng.integers(len(photos))]
            film(path, *movements[name], VIEWS_DEG[view], photo, renderer, rng)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bvh", "backgrounds", "out"):
        parser.add_argument(name, type=Path)
    render_all(**vars(parser.parse_args()))
