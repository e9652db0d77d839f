"""The rotations that lay a shape on itself, and a rotation error that forgives them."""

import numpy as np
from scipy.spatial.transform import Rotation

from bcn.core.progress import track
from bcn.systems.shapes.scores import pca_poses
from bcn.systems.shapes.surfaces import Surface, angles_deg, motions_of, pose_matrices

LEAST_TURN_DEG = 30
TOLERANCE = 0.02  # root mean square gap, in radii

_STARTS = motions_of(Rotation.concatenate([Rotation.create_group(name) for name in "OI"]))
_PROBES, _SEARCH_PROBES = 512, 96


class Symmetry:
    """Of a cloud [points, 3] in random order inside the unit sphere.

    Attributes:
        turns: Motions [count, 4, 4] of at least `LEAST_TURN_DEG` that leave the shape within
            `TOLERANCE` of itself. Mirror images do not count, since no rotation makes one.
    """

    def __init__(self, cloud: np.ndarray) -> None:
        probes, rest = np.split(cloud, [min(_PROBES, len(cloud) // 4)])
        self._probes, self._surface = probes, Surface(rest)
        self._unmoved = np.mean(self._surface.gaps(probes, np.eye(4)[None])[0] ** 2)
        pose = pose_matrices(pca_poses(cloud[None]))
        starts = pose @ _STARTS @ np.linalg.inv(pose)
        found = self._surface.refine(probes[:_SEARCH_PROBES], starts, [1.0] * 6, pull=True)
        found = found[self._misfits(found, _SEARCH_PROBES) < 2.5 * TOLERANCE]
        found = self._settled(found[angles_deg(found, np.eye(4)) >= LEAST_TURN_DEG], 3)
        is_turned = angles_deg(found, np.eye(4)) >= LEAST_TURN_DEG
        self.turns = found[is_turned & (self._misfits(found) < TOLERANCE)]

    def _settled(self, motions: np.ndarray, steps: int) -> np.ndarray:
        return self._surface.refine(self._probes, motions, [1.0] * steps, pull=True)

    def _misfits(self, motions: np.ndarray, probes: int = _PROBES) -> np.ndarray:
        """Less the gap that sampling alone leaves."""
        squares = np.mean(self._surface.gaps(self._probes[:probes], motions)[0] ** 2, axis=1)
        return np.sqrt(np.maximum(squares - self._unmoved, 0))

    def errors(self, slips: Rotation) -> np.ndarray:
        """The angle over π from each of `slips` to the nearest rotation that fits the shape.

        A can has endlessly many, so one is also sought from each slip itself.
        """
        if not len(self.turns):
            return slips.magnitude() / np.pi
        motions = motions_of(slips)
        known = angles_deg(motions[:, None], np.concatenate([np.eye(4)[None], self.turns]))
        settled = self._settled(motions, 6)
        sought = np.where(self._misfits(settled) < TOLERANCE, angles_deg(motions, settled), 180)
        return np.minimum(known.min(axis=1), sought) / 180


def forgiving_errors(clouds: np.ndarray, slips: list[Rotation]) -> tuple[np.ndarray, np.ndarray]:
    """Whether each cloud is symmetric [count], and its `Symmetry.errors` [len(slips), count]."""
    quaternions = np.stack([each.as_quat() for each in slips], axis=1)
    is_symmetric, errors = [], []
    for row, cloud in enumerate(track(clouds, "Finding symmetries", len(clouds))):
        symmetry = Symmetry(cloud)
        is_symmetric.append(len(symmetry.turns) > 0)
        errors.append(symmetry.errors(Rotation.from_quat(quaternions[row])))
    return np.array(is_symmetric), np.stack(errors, axis=1)
