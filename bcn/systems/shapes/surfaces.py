"""How well points lie on a cloud's surface, and the nearby rigid motion that lays them best.

Motions are matrices [count, 4, 4]. Lengths are in radii of the cloud, which is centred.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from bcn.systems.shapes.scores import rotations_of

_EDGE = 0.3  # in radii of a disc
_DAMPING = 1e-4  # holds still a motion along which the surface slides into itself


def motions_of(rotations: Rotation, shifts: np.ndarray | float = 0.0) -> np.ndarray:
    matrices = np.tile(np.eye(4), (len(rotations), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = rotations.as_matrix(), shifts
    return matrices


def pose_matrices(poses: np.ndarray) -> np.ndarray:
    """From poses [count, 7]: a translation, then a quaternion with its scalar first."""
    return motions_of(rotations_of(poses), poses[:, :3])


def moved(points: np.ndarray, motions: np.ndarray) -> np.ndarray:
    """Points [points, 3] under each motion: [count, points, 3]."""
    return points @ motions[:, :3, :3].swapaxes(1, 2) + motions[:, None, :3, 3]


def angles_deg(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between the rotations of motions, which broadcast."""
    traces = np.sum(first[..., :3, :3] * second[..., :3, :3], axis=(-2, -1))
    return np.degrees(np.arccos(np.clip((traces - 1) / 2, -1, 1)))


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...x,...x->...", first, second)[..., None]


class Surface:
    """A cloud [points, 3], with a small flat disc at each point, fitted to its `neighbours`.

    With `smooth`, each of `points` is moved onto its neighbours' plane, which averages out noise.
    """

    def __init__(self, points: np.ndarray, neighbours: int = 10, smooth: bool = False) -> None:
        self._tree = KDTree(points, balanced_tree=False)
        distances, rows = self._tree.query(points, neighbours)
        around = points[rows]
        centres = np.einsum("pnx->px", around) / neighbours
        around -= centres[:, None]
        self._normals = np.linalg.eigh(around.swapaxes(1, 2) @ around)[1][..., 0]
        self.disc_radius = np.median(distances[:, -1]) / 2
        self.points = points - smooth * _dot(points - centres, self._normals) * self._normals

    def _offsets(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For points [..., 3]: the nearest disc's normal, the height over it, and the overhang."""
        rows = self._tree.query(points, eps=0.3)[1]
        offsets, normals = points - self.points[rows], self._normals[rows]
        heights = _dot(offsets, normals)
        along = offsets - heights * normals
        lengths = np.maximum(np.sqrt(_dot(along, along)), self.disc_radius)
        return normals, heights, along * (1 - self.disc_radius / lengths)

    def gaps(self, points: np.ndarray, motions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's distance from the surface under each motion, and whether it is past an edge.

        Both are [count, points]. Past an edge, a scan says nothing of where the surface is.
        """
        _, heights, overhangs = self._offsets(moved(points, motions))
        squares = _dot(overhangs, overhangs)
        return np.sqrt(heights**2 + squares)[..., 0], self._is_past_edge(squares)[..., 0]

    def _is_past_edge(self, square_overhangs: np.ndarray) -> np.ndarray:
        return square_overhangs > (_EDGE * self.disc_radius) ** 2

    def refine(
        self, points: np.ndarray, motions: np.ndarray, reaches: list[float], pull: bool = False
    ) -> np.ndarray:
        """A step of point-to-plane ICP for each of `reaches`, beyond which a point counts little.

        Points past an edge are left out, or with `pull` are drawn to it. That finds the way from
        further off, but is biased if the surface lacks a piece.
        """
        for reach in reaches:
            placed = moved(points, motions)
            away, gaps, overhangs = self._offsets(placed)
            counts = pull | ~self._is_past_edge(_dot(overhangs, overhangs))
            if pull:
                offsets = away * gaps + overhangs
                gaps = np.sqrt(_dot(offsets, offsets))
                away = offsets / (gaps + 1e-12)
            slopes = np.concatenate([np.cross(placed, away), away], axis=-1)
            weighted = (slopes * (counts / (1 + (gaps / reach) ** 2) ** 2)).swapaxes(1, 2)
            curvature = weighted @ slopes + _DAMPING * len(points) * np.eye(6)
            steps = -np.linalg.solve(curvature, weighted @ gaps)[..., 0]
            motions = motions_of(Rotation.from_rotvec(steps[:, :3]), steps[:, 3:]) @ motions
        return motions
