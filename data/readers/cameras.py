"""Human3.6M's cameras, from any of the calibration files that people have, or from none."""

from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

from bcn.core.errors import InputError
from bcn.core.files import read_json
from bcn.data.human36m import CAMERAS
from bcn.data.readers.source import parsing
from bcn.data.readers.tree import Tree, files_in
from bcn.data.safe_pickle import load_arrays

_CALIBRATION_NAMES = ("metadata.xml", "camera-parameters.json", "cameras.pkl")
_CALIBRATED_SUBJECTS = 11
_POINTS_TO_LOCATE = 2000

# Rounded, for sources with no calibration file. The lenses are the same for every subject:
# fx, fy, cx, cy, k1, k2.
_LENSES = (
    (1145.05, 1143.78, 512.54, 515.45, -0.207, 0.248),
    (1149.68, 1147.59, 508.85, 508.07, -0.194, 0.240),
    (1149.14, 1148.80, 519.82, 501.40, -0.208, 0.255),
    (1145.51, 1144.77, 514.97, 501.88, -0.198, 0.218),
)
# The world's z axis in each camera's frame, as a mean over subjects, and its x axis for S9.
_UP = (
    (0.024, -0.981, -0.19),
    (0.008, -0.977, -0.212),
    (-0.055, -0.975, -0.214),
    (0.077, -0.963, -0.26),
)
_WORLD_X = ((-0.9, 0.04, -0.43), (0.93, 0.07, -0.36), (-0.93, -0.05, 0.37), (0.92, -0.05, 0.4))


@dataclass(frozen=True)
class Camera:
    """A point is at `rotation @ (world - position_mm)` in its frame: x right, y down, z forward.

    Attributes:
        focal_px, centre_px: [2].
        radial: k1, k2, k3.
        tangential: p1, p2, in the dataset's own model, which is not OpenCV's.
        rotation: [3, 3]. Only approximate when the position is not known.
        position_mm: [3] in the world, or None.
    """

    focal_px: np.ndarray
    centre_px: np.ndarray
    radial: np.ndarray
    tangential: np.ndarray
    rotation: np.ndarray
    position_mm: np.ndarray | None

    def from_world(self, world_mm: np.ndarray) -> np.ndarray:
        assert self.position_mm is not None
        return (world_mm - self.position_mm) @ self.rotation.T

    def project(self, camera_mm: np.ndarray) -> np.ndarray:
        """Points [..., 3] in the camera's frame as pixels [..., 2] of the distorted image."""
        xy = camera_mm[..., :2] / camera_mm[..., 2:]
        r2 = np.square(xy).sum(axis=-1, keepdims=True)
        (k1, k2, k3), p2_p1 = self.radial, self.tangential[::-1]
        stretch = 1 + r2 * (k1 + r2 * (k2 + r2 * k3)) + (xy @ p2_p1)[..., None]
        return self.focal_px * (xy * stretch + p2_p1 * r2) + self.centre_px

    def located(self, world_mm: np.ndarray, points_px: np.ndarray) -> "Camera":
        """This lens, placed where it sees `world_mm` [..., 3] at `points_px` [..., 2]."""
        pairs = np.concatenate([world_mm, points_px], axis=-1, dtype=float).reshape(-1, 5)
        pairs = pairs[np.isfinite(pairs).all(axis=1)]
        pairs = pairs[np.random.default_rng(0).permutation(len(pairs))[:_POINTS_TO_LOCATE]]
        matrix = np.diag([*self.focal_px, 1.0])
        matrix[:2, 2] = self.centre_px
        distortion = np.array([*self.radial[:2], *self.tangential, self.radial[2]])
        try:
            _, turn, shift = cv2.solvePnP(
                pairs[:, :3].copy(),
                pairs[:, 3:].copy(),
                matrix,
                distortion,
                flags=cv2.SOLVEPNP_SQPNP,
            )
        except cv2.error as error:
            raise InputError("its labels do not place the camera. Add metadata.xml.") from error
        rotation = cv2.Rodrigues(turn)[0]
        return replace(self, rotation=rotation, position_mm=-rotation.T @ shift.ravel())


def nominal_camera(camera_id: str) -> Camera:
    """What the camera's id alone tells: its lens, and which way is up to within 1.3 degrees."""
    index = CAMERAS.index(camera_id)
    focal, centre, k1_k2 = np.reshape(_LENSES[index], (3, 2))
    x, z = _WORLD_X[index], _UP[index]
    rotation = np.stack([x, np.cross(z, x), z], axis=1)
    return Camera(focal, centre, np.append(k1_k2, 0), np.zeros(2), rotation, None)


@dataclass(frozen=True)
class CameraRig:
    """Cameras by (subject, camera id), with the file that they came from, if any."""

    cameras: dict[tuple[str, str], Camera]
    files: tuple[Path, ...] = ()

    def camera(self, subject: str, camera_id: str) -> Camera:
        return self.cameras.get((subject, camera_id)) or nominal_camera(camera_id)


def find_rig(tree: Tree) -> CameraRig:
    """From a calibration file in the tree, or else in the folder above it."""
    for files in (tree.files, list(files_in(tree.root.parent))):
        for name in _CALIBRATION_NAMES:
            if path := next((path for path in files if path.name == name), None):
                return read_rig(path)
    return CameraRig({})


def read_rig(path: Path) -> CameraRig:
    """Reads the official metadata.xml, karfly's camera-parameters.json or mmpose's cameras.pkl."""
    read = {".xml": _from_metadata, ".json": _from_karfly, ".pkl": _from_mmpose}[path.suffix]
    with parsing(path, "a Human3.6M calibration"):
        return CameraRig(read(path), (path,))


def _from_metadata(path: Path) -> dict[tuple[str, str], Camera]:
    text = ElementTree.parse(path).getroot().findtext("w0", "")
    numbers = np.array(text.strip().strip("[]").split(), float)
    placements, lenses = np.split(numbers, [len(CAMERAS) * _CALIBRATED_SUBJECTS * 6])
    placements = placements.reshape(len(CAMERAS), _CALIBRATED_SUBJECTS, 2, 3)
    cameras = {}
    for camera_id, lens, subjects in zip(CAMERAS, lenses.reshape(-1, 9), placements, strict=True):
        for number, (angles, position_mm) in enumerate(subjects, start=1):
            x, y, z = (cv2.Rodrigues(turn)[0] for turn in np.diag(angles))
            cameras[f"S{number}", camera_id] = Camera(
                lens[:2], lens[2:4], lens[4:7], lens[7:], x @ y @ z, position_mm
            )
    return cameras


def _from_karfly(path: Path) -> dict[tuple[str, str], Camera]:
    fields, cameras = read_json(path), {}
    for subject, placements in fields["extrinsics"].items():
        for camera_id, placement in placements.items():
            lens = fields["intrinsics"][camera_id]
            matrix, k = np.array(lens["calibration_matrix"]), np.array(lens["distortion"])
            rotation = np.reshape(placement["R"], (3, 3))
            position_mm = -rotation.T @ np.ravel(placement["t"])
            cameras[subject, camera_id] = Camera(
                np.diag(matrix)[:2], matrix[:2, 2], k[[0, 1, 4]], k[2:4], rotation, position_mm
            )
    return cameras


def _from_mmpose(path: Path) -> dict[tuple[str, str], Camera]:
    cameras = {}
    for key, fields in load_arrays(path).items():
        f, c, k, p, position_m = (np.ravel(fields[name]) for name in "fckpT")
        cameras[key] = Camera(f, c, k, p, np.reshape(fields["R"], (3, 3)).T, 1000 * position_m)
    return cameras
