"""One person's motion, as users get it."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bcn.kinematics import rig
from bcn.kinematics.recording import Recording
from bcn.kinematics.summary import summarise_angle, summarise_path


@dataclass(frozen=True, eq=False)
class Motion:
    """For the N frames from the person's first to their last. Arrays are NaN where they are unseen.

    World axes have y up from the floor, x the way that the person goes or faces, and z to the
    right of that. They start below the pelvis.

    Attributes:
        person: Their number in the video.
        frame, time_s: [N].
        joints_mm: [N, 17, 3] in world axes, in the order of `Predictor.joints`.
        angles_deg, low_deg, high_deg: [N] by the angle's name: each with its 90% interval.
        bridged: Bool [N]: whether any angle is bridged over a short gap.
        planted: Bool [N, 2], for the left and the right foot.
        has_path: If not, since the camera moved, the person stays over the origin, on the floor.
        height_m: What the scale comes from.
        focal_px: As given, or else as fitted.
        camera_to_world: [4, 4], in mm.
        notes: What was assumed or left out, and why.
        bone_lengths_mm: By the joint that the bone ends at.
        root_mm: [N, 3], the pelvis. It holds its place where the person is unseen.
        rotations: [N, rig joints, 4], quaternions x, y, z, w from each joint's parent; likewise.
        points_px: [N, 17, 2], the skeleton in the picture.
    """

    person: int
    frame: np.ndarray
    time_s: np.ndarray
    joints_mm: np.ndarray
    angles_deg: dict[str, np.ndarray]
    low_deg: dict[str, np.ndarray]
    high_deg: dict[str, np.ndarray]
    bridged: np.ndarray
    planted: np.ndarray
    has_path: bool
    height_m: float
    focal_px: float
    camera_to_world: np.ndarray
    notes: list[str]
    bone_lengths_mm: dict[str, float]
    root_mm: np.ndarray
    rotations: np.ndarray
    points_px: np.ndarray
    recording: Recording = field(repr=False)

    @property
    def offsets_mm(self) -> np.ndarray:
        """[rig joints, 3], from each joint's parent at rest."""
        return rig.DIRECTIONS * (rig.ENDS @ list(self.bone_lengths_mm.values()))[:, None]

    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        return {
            "video": self.recording.name,
            "video_bytes": self.recording.size_bytes,
            "damaged_frame_count": self.recording.damaged_frame_count,
            "person": self.person,
            "start_s": round(float(self.time_s[0]), 3),
            "end_s": round(float(self.time_s[-1]), 3),
            "height_m": self.height_m,
            "focal_px": round(self.focal_px),
            **summarise_path(self.time_s, self.joints_mm * (1 if self.has_path else np.nan)),
            "angles": {
                name: summarise_angle(
                    self.time_s, angle, (self.high_deg[name] - self.low_deg[name]) / 2
                )
                for name, angle in self.angles_deg.items()
            },
            "bone_lengths_mm": {bone: round(mm, 1) for bone, mm in self.bone_lengths_mm.items()},
            "notes": self.notes,
        }

    def save(self, folder: str | os.PathLike[str], include_video: bool = True) -> None:
        """Write this person's files.

        Args:
            folder: The output directory.
            include_video: Embed the video in report.html, from this person's first frame to their
                last. If false, no file holds any of its pixels.

        Raises:
            InputError: `folder` holds another person's or another video's files.
        """
        from bcn.kinematics.files.folder import save_person

        save_person(self, Path(folder), include_video)
