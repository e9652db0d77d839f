"""The rigid motion between two scans: poses propose, the fit chooses, and ICP finishes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from bcn.core.errors import InputError
from bcn.systems.shapes.surfaces import Surface, angles_deg, motions_of, moved, pose_matrices

# From two centred clouds [points, 3] to their poses [2, 7].
Poser = Callable[[list[np.ndarray]], np.ndarray]

MAX_SIZE_RATIO = 4
DRAWS = 4  # of parts from each scan. A proposal need only be near.

# Lengths below are in radii of the larger scan.
_STRAY = 2.0  # times the distance from the middle that holds nine points in ten
_NEIGHBOURS, _PROBES = 16, 512
_LEAST_TO_SMOOTH = 1000  # points. With fewer, the neighbours span so much that the shape shrinks.
_LEAST_NOISE = 0.002
_EDGE_COST = 1.5  # about twice that of a point on the surface
_ON_SURFACE = 0.03
_PULL_REACHES = [0.5, 0.3]
# Each round of the choice: how many points, the reach of each ICP step, and the motions kept.
_ROUNDS = ((48, [0.3, 0.2, 0.1, 0.1], 10), (128, [0.1, 0.1, 0.05, 0.05], 4), (384, [0.03] * 4, 4))
_FINAL_REACHES, _FINAL_STEPS, _SETTLED_DEG = (0.08, 0.02), 12, 0.1
_SAME_DEG, _RIVAL_DEG = 5, 20
_CLEAR_LEAD, _CLOSE, _TIE = 1.6, 1.25, 1.1  # a rival's misfit over the best

# Beyond these, wrong motions were common on real scans.
_FEW_POINTS, _PARTLY, _MUCH_CONFLICT = 300, 0.85, 0.25
_FLAT = 0.02  # the least spread over the greatest


def _waves() -> list[np.ndarray]:
    """Turns to put between two poses: none, a cube's other 23, and then ever more in the gaps."""
    cube, fine = Rotation.create_group("O"), Rotation.create_group("I")
    offsets = Rotation.from_rotvec([[0.3, 0.3, 0.3], [-0.4, 0.2, -0.3]])
    return [
        motions_of(w) for w in (cube[np.argsort(cube.magnitude())], *(fine * o for o in offsets))
    ]


@dataclass(frozen=True)
class Alignment:
    """Motions are matrices [4, 4] that take the first scan onto the second, in their unit.

    Attributes:
        proposed: What the two poses alone give.
        chosen: The best proposal, after the few rough steps of ICP that the choice takes.
        motion: The result.
        overlap: The share of a scan's points that lie on the other; the greater of the two.
        gap: The mean distance of such points from the other's surface.
        rival_deg: How far away another motion is that fits about as well, if one was met.
    """

    proposed: np.ndarray
    chosen: np.ndarray
    motion: np.ndarray
    overlap: float
    gap: float
    rival_deg: float | None

    @property
    def turn_deg(self) -> float:
        return float(angles_deg(self.motion, np.eye(4)))


def _surface(cloud: np.ndarray) -> Surface:
    return Surface(cloud, _NEIGHBOURS, smooth=len(cloud) >= _LEAST_TO_SMOOTH)


class _Pair:
    """Two centred clouds, and motions [count, 4, 4] from the first to the second."""

    def __init__(self, clouds: list[np.ndarray]) -> None:
        self._source, self._target = map(_surface, clouds)
        self._near = max(_ON_SURFACE, self._source.disc_radius / 3, self._target.disc_radius / 3)

    def _gaps(self, motions: np.ndarray, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """`Surface.gaps` for `count` points of each cloud."""
        return [
            self._target.gaps(self._source.points[:count], motions),
            self._source.gaps(self._target.points[:count], np.linalg.inv(motions)),
        ]

    def ranked(self, motions: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows from best to worst, less those that repeat a better one, and their misfits."""
        gaps, is_past_edge = np.concatenate(self._gaps(motions, count), axis=-1)
        noise = max(_LEAST_NOISE, 1.5 * np.median(gaps, axis=1).min())
        misfits = np.where(is_past_edge, _EDGE_COST, np.log1p((gaps / noise) ** 2)).mean(axis=1)
        rows = np.argsort(misfits, kind="stable")
        is_same = angles_deg(motions[rows, None], motions[rows]) < _SAME_DEG
        rows = rows[~np.tril(is_same, -1).any(axis=1)]
        return rows, misfits[rows]

    def overlap(self, motion: np.ndarray) -> tuple[float, float]:
        """The greater share of one cloud that lies on the other, and those points' mean gap."""
        both = [gaps[0] for gaps, _ in self._gaps(motion[None], _PROBES)]
        gaps = max(both, key=lambda gaps: np.mean(gaps < self._near))
        near = gaps[gaps < self._near]
        return len(near) / len(gaps), near.sum() / max(len(near), 1)

    def shortlist(self, starts: np.ndarray) -> np.ndarray:
        """The few proposals that fit best, each after a little ICP on a few points."""
        points = self._source.points
        motions = self._target.refine(points[: _ROUNDS[0][0]], starts, _PULL_REACHES, pull=True)
        for count, reaches, kept in _ROUNDS:
            motions = self._target.refine(points[:count], motions, reaches)
            if len(motions) > kept:
                motions = motions[self.ranked(motions, count)[0][:kept]]
        return motions

    def finish(self, motion: np.ndarray) -> np.ndarray:
        for reach in _FINAL_REACHES:
            for _ in range(_FINAL_STEPS):
                before = motion
                [motion] = self._target.refine(self._source.points, motion[None], [reach])
                if angles_deg(before, motion) < _SETTLED_DEG:
                    break
        return motion


def _without_strays(points: np.ndarray) -> np.ndarray:
    distances = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    return points[distances <= _STRAY * np.quantile(distances, 0.9)]


def align(first: np.ndarray, second: np.ndarray, poser: Poser, choose: bool = True) -> Alignment:
    """For scans [points, 3] in random order and in the same unit.

    A missing piece or a near symmetry can swap or reverse a pose's axes. So turned poses are
    proposed too, in waves, until one fits clearly best. Without `choose`, none are.
    """
    scans = [_without_strays(scan) for scan in (first, second)]
    centres = [scan.mean(axis=0) for scan in scans]
    clouds = [scan - centre for scan, centre in zip(scans, centres, strict=True)]
    smaller, radius = sorted(np.linalg.norm(cloud, axis=1).max() for cloud in clouds)
    if radius > MAX_SIZE_RATIO * smaller:
        raise InputError(
            f"One scan is {radius / smaller:,.0f} times as large as the other. "
            "Give both in the same unit, cropped to the object."
        )
    clouds = [cloud / radius for cloud in clouds]
    from_pose, to_pose = pose_matrices(poser(clouds))
    unposed, pair, found = np.linalg.inv(from_pose), _Pair(clouds), np.zeros((0, 4, 4))
    for turns in _waves() if choose else [np.eye(4)[None]]:
        found = np.concatenate([found[:4], pair.shortlist(to_pose @ turns @ unposed)])
        rows, misfits = pair.ranked(found, _PROBES)
        found = found[rows]
        apart_deg = angles_deg(found, found[0])
        if not np.any((apart_deg > _RIVAL_DEG) & (misfits < _CLEAR_LEAD * misfits[0])):
            break
    found = found[misfits < _CLOSE * misfits[0] + 1e-9][:3]
    motions = np.stack([pair.finish(motion) for motion in found])
    rows, misfits = pair.ranked(motions, _PROBES if len(motions) == 1 else max(map(len, clouds)))
    chosen, motion = found[rows[0]], motions[rows[0]]
    apart_deg = angles_deg(motions[rows], motion)
    rivals_deg = apart_deg[(apart_deg > _RIVAL_DEG) & (misfits <= _TIE * misfits[0])]
    overlap, gap = pair.overlap(motion)

    stages = np.stack([to_pose @ unposed, chosen, motion])
    stages[:, :3, 3] = centres[1] + radius * stages[:, :3, 3] - stages[:, :3, :3] @ centres[0]
    return Alignment(
        proposed=stages[0],
        chosen=stages[1],
        motion=stages[2],
        overlap=overlap,
        gap=float(radius * gap),
        rival_deg=float(rivals_deg[0]) if len(rivals_deg) else None,
    )


def _conflict(clouds: list[np.ndarray]) -> float:
    """Where aligned clouds meet, the share of points further apart than noise and sampling explain.

    The bar is the gap that nine in ten of a cloud's own points keep to, so a true fit is near 0.1.
    """
    unmoved, radius = np.eye(4)[None], np.linalg.norm(np.ptp(clouds[0], axis=0)) / 2
    probes = [cloud[: min(_PROBES, len(cloud) // 4)] for cloud in clouds]
    surfaces = [_surface(cloud[len(held) :]) for cloud, held in zip(clouds, probes, strict=True)]
    bar, between = _LEAST_NOISE * radius, []
    for points, own, other in zip(probes, surfaces, surfaces[::-1], strict=True):
        bar = max(bar, np.quantile(own.gaps(points, unmoved)[0], 0.9))
        gaps, is_past_edge = other.gaps(points, unmoved)
        between.append(gaps[~is_past_edge])
    gaps = np.concatenate(between)
    return float(np.mean(gaps > bar)) if len(gaps) else 1.0


def doubts(first: np.ndarray, second: np.ndarray, found: Alignment) -> list[str]:
    """Reasons not to trust what `align` found for these scans, as sentences for the user."""
    clouds = [_without_strays(scan) for scan in (moved(first, found.motion[None])[0], second)]
    spreads = [np.linalg.svd(cloud - cloud.mean(axis=0), compute_uv=False) for cloud in clouds]
    notes = []
    if (conflict := _conflict(clouds)) > _MUCH_CONFLICT:
        notes.append(
            f"Where the scans meet, {conflict:.0%} of the points are further apart than noise "
            "explains: the motion may be wrong, or the objects differ in shape or size."
        )
    elif found.rival_deg:
        notes.append(
            f"A motion {found.rival_deg:.0f} degrees away fits about as well: "
            "what the scans share is symmetric, or nearly."
        )
    elif found.overlap < _PARTLY:
        notes.append("Part of each scan has no match, so a wrong motion can fit. Check the result.")
    if any(spread[2] < _FLAT * spread[0] for spread in spreads):
        notes.append("A scan is flat, so it may have slid along the other, or lie face down.")
    if (count := min(map(len, clouds))) < _FEW_POINTS:
        notes.append(f"A scan has only {count} points, so the motion may be far off.")
    return notes
