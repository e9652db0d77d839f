"""Placing posed people before a camera, with the labels that follow from it."""

from dataclasses import dataclass

import numpy as np

from bcn.body import crop
from bcn.body.geometry import to_body_axes
from bcn.data.render.body import load_body
from bcn.data.render.looks import Arrays
from bcn.data.store import blank_labels

WORLD_UP = np.array([0.0, 1.0, 0.0])


@dataclass(frozen=True)
class Staged:
    """People in the camera axes.

    Attributes:
        bones: [B, 19, 3, 4], about the pelvis.
        joints_m: [B, 17, 3], about the pelvis.
        pelvis_m: [B, 3].
        up: [B, 3], the direction against gravity.
    """

    bones: np.ndarray
    joints_m: np.ndarray
    pelvis_m: np.ndarray
    up: np.ndarray

    @classmethod
    def of(
        cls, poses: np.ndarray, people: Arrays, to_camera: np.ndarray, pelvis_m: np.ndarray
    ) -> "Staged":
        poses = poses.copy()
        poses[:, 0] = people["scale"][:, None, None] * to_camera @ poses[:, 0]
        bones, joints_m = load_body().pose(poses, people["build"], people.get("stretch"))
        return cls(bones, joints_m, pelvis_m, to_camera @ WORLD_UP)

    @property
    def rays(self) -> np.ndarray:
        """The joints [B, 17, 2] in an image whose focal length is 1."""
        joints_m = self.joints_m + self.pelvis_m[:, None]
        return joints_m[..., :2] / joints_m[..., 2:]

    def seen_through(self, window: np.ndarray) -> tuple[Arrays, np.ndarray]:
        """The renderer's geometry and `LABEL` rows, for windows [B, 3] in the unit of `rays`."""
        intrinsics = np.column_stack([np.ones(len(window)), -window[:, :2]]) / window[:, 2:]
        labels = blank_labels(len(window))
        labels["pose_camera_mm"] = 1000 * self.joints_m
        labels["pose_body_mm"] = 1000 * to_body_axes(self.joints_m, self.up)
        labels["pose_2d"] = crop.to_crop(self.rays, window)
        return {"bones": self.bones, "pelvis_m": self.pelvis_m, "intrinsics": intrinsics}, labels
