"""One small scene with Human3.6M's names and quirks, and its true labels.

Geometry here uses SciPy and the dataset's published formulas, not the code under test.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from bcn.data.store import ClipKey

CAMERA_IDS = ("54138969", "55011271", "58860488", "60457274")
OF_32 = [0, 1, 2, 3, 6, 7, 8, 12, 13, 14, 15, 17, 18, 19, 25, 26, 27]
# fx, fy, cx, cy, k1, k2, k3, p1, p2: close to the real lenses.
LENSES = np.array(
    [
        [1145.0, 1143.8, 512.5, 515.5, -0.21, 0.25, -0.003, -0.001, -0.001],
        [1149.7, 1147.6, 508.8, 508.1, -0.19, 0.24, 0.007, -0.002, -0.003],
        [1149.1, 1148.8, 519.8, 501.4, -0.21, 0.26, -0.002, 0.001, -0.001],
        [1145.5, 1144.8, 515.0, 501.9, -0.20, 0.22, -0.009, -0.001, -0.002],
    ]
)
# Each camera's heading, pitch and roll in degrees, also close to the real ones.
_ATTITUDES = ((156, -11, -1.4), (21, -12, -0.5), (-158, -12, 3.2), (-23, -15, -4.6))
# Facing +x, with z up.
STANDING_MM = np.array(
    [
        *([0, 0, 930], [0, -130, 930], [40, -140, 490], [0, -150, 50], [0, 130, 930]),
        *([90, 150, 500], [0, 160, 60], [-10, 0, 1160], [0, 0, 1410], [70, 0, 1500]),
        *([20, 0, 1610], [0, 150, 1380], [60, 330, 1180], [290, 380, 1250], [0, -150, 1380]),
        *([-60, -260, 1130], [40, -290, 900]),
    ],
    float,
)


def placement(subject, camera):
    """The rotation, and position in mm, of camera 0 to 3 for subject 1 to 11."""
    heading, pitch, roll = _ATTITUDES[camera]
    angles = [heading + 0.3 * (subject - 9), pitch - 90, roll]
    rotation = Rotation.from_euler("ZXZ", angles, degrees=True).inv().as_matrix()
    return rotation, np.array([0, 0, 1550.0]) - 5000 * rotation[2] * [1, 1, 0]


def project(camera_mm, lens):
    fx, fy, cx, cy, k1, k2, k3, p1, p2 = lens
    x, y = camera_mm[..., 0] / camera_mm[..., 2], camera_mm[..., 1] / camera_mm[..., 2]
    r2 = x * x + y * y
    factor = 1 + k1 * r2 + k2 * r2**2 + k3 * r2**3 + p1 * y + p2 * x
    return np.stack([fx * (x * factor + p2 * r2) + cx, fy * (y * factor + p1 * r2) + cy], -1)


def with_32_joints(poses):
    full = np.full((len(poses), 32, poses.shape[-1]), 7.0)
    full[:, OF_32] = poses
    return full


@dataclass(frozen=True)
class View:
    subject: int
    file_name: str
    action: int
    metadata_name: str
    activity: str
    take: int
    camera: int
    frame_count: int
    kept: tuple[int, ...]
    displaced: bool = False

    @property
    def camera_id(self):
        return CAMERA_IDS[self.camera]

    @property
    def key(self):
        return ClipKey(f"S{self.subject}", self.activity, self.take, self.camera_id)

    @cached_property
    def true_world_mm(self):
        """The person turns, bends a knee and moves 40 mm a frame, so no two frames are alike."""
        time = np.arange(self.frame_count)
        turns = Rotation.from_euler("z", (self.subject + 0.2 * time)[:, None]).as_matrix()
        path = np.stack([400 * np.sin(time / 10), 400 * np.cos(time / 10), 0 * time], -1)
        return self.body_mm @ turns.mT + (path + STANDING_MM[0])[:, None]

    @cached_property
    def body_mm(self):
        poses = np.tile(STANDING_MM - STANDING_MM[0], (self.frame_count, 1, 1))
        poses[:, 3, 0] -= 100 * np.sin(np.arange(self.frame_count) / 3)
        return poses

    @property
    def world_mm(self):
        """As the dataset records it."""
        return self.true_world_mm + np.array([200 * self.displaced, 0, 0])

    def in_camera(self, world_mm):
        rotation, position = placement(self.subject, self.camera)
        return (world_mm - position) @ rotation.T

    @property
    def camera_mm(self):
        return self.in_camera(self.world_mm)

    @property
    def pose_2d_px(self):
        return project(self.camera_mm, LENSES[self.camera])

    @cached_property
    def true_2d_px(self):
        return project(self.in_camera(self.true_world_mm), LENSES[self.camera])

    def image(self, frame):
        """A spot on each joint, on a grey that differs from one frame to the next."""
        height = 1002 if self.camera in (0, 3) or self.subject == 7 else 1000
        image = np.full((height, 1000, 3), 40 + 25 * (frame % 7), np.uint8)
        for joint, point in enumerate(self.true_2d_px[frame % self.frame_count]):
            centre = np.rint(16 * (point - 0.5)).astype(int).tolist()
            cv2.circle(image, centre, 16 * 9, (255, 15 * joint, 0), -1, cv2.LINE_AA, 4)
        return image

    @cache  # noqa: B019 - the views live as long as the tests
    def jpeg(self, frame):
        return cv2.imencode(".jpg", self.image(frame)[..., ::-1])[1].tobytes()


VIEWS = (
    # S1 spells two activities its own way, and the digit in a name is not the take.
    View(1, "TakingPhoto 1", 12, "TakingPhoto", "Photo", 1, 0, 7, (0, 5)),
    View(1, "SittingDown", 10, "SittingDown", "SittingDown", 2, 2, 3, (0,)),
    # This camera is 1000 pixels high for every subject but S7.
    View(7, "WalkTogether", 16, "WalkingTogether", "WalkTogether", 2, 1, 6, (0, 5)),
    # Displaced labels, and a view of which Protocol 3 tests every frame.
    View(9, "Waiting 1", 13, "Waiting", "Waiting", 1, 3, 7, tuple(range(7)), displaced=True),
    # Protocol 2 tests frame 64.
    View(11, "Phoning 2", 6, "Phoning", "Phoning", 2, 2, 66, (*range(0, 61, 5), 64, 65)),
)
