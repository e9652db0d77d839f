"""One person's poses through a video, and the evenly spread moments that they are fitted at."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from bcn.body.skeleton import JOINT_COUNT, SKELETON

LONGEST_GAP_S = 0.4  # that is bridged
SHORTEST_STRETCH_S, FEWEST_POSES = 0.5, 5
# Frames closer together than this are fitted as one, which makes 17 to 34 moments a second.
MOMENT_S = 0.029
# This deviation of an ankle, in the picture, tells rendered legs from those behind a desk.
HIDDEN_MM, HIDDEN_WINDOW_S = 150, 2.0


# A *track* is a record array of these: the fields of each `Pose` in which one person was found.
POSE = np.dtype(
    [
        ("frame", "i4"),
        ("box_xywh", "f4", 4),
        ("pose_2d_px", "f4", (JOINT_COUNT, 2)),
        ("pose_3d_mm", "f4", (JOINT_COUNT, 3)),
        ("covariance_mm2", "f4", (JOINT_COUNT, 3, 3)),
        ("visible", "f4", JOINT_COUNT),
    ]
)


def runs(holds: np.ndarray) -> list[slice]:
    """The unbroken runs of true in bool [N]."""
    edges = np.flatnonzero(np.diff(holds, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2)]


def stretches(frames: np.ndarray, times_s: np.ndarray) -> list[np.ndarray]:
    """Of rising frame numbers, each run that lasts and has only short gaps, with those filled."""
    breaks = np.flatnonzero(np.diff(times_s[frames]) > LONGEST_GAP_S) + 1
    return [
        np.arange(run[0], run[-1] + 1)
        for run in np.split(frames, breaks)
        if len(run) >= FEWEST_POSES and np.ptp(times_s[run]) >= SHORTEST_STRETCH_S
    ]


def without_hidden_legs(track: np.recarray, times_s: np.ndarray) -> np.recarray:
    """Legs that the network only guesses, for a second or more, count as out of the picture."""
    ankles, legs = SKELETON.indices("ankle"), SKELETON.indices("knee", "ankle")
    variances_mm2 = np.einsum("njaa->nj", track.covariance_mm2[:, ankles, :2, :2])
    is_vague = (variances_mm2 > HIDDEN_MM**2) & (track.visible[:, ankles] > 0.5)
    counts, time_s = np.append(0, is_vague.any(axis=1).cumsum()), times_s[track.frame]
    first, last = np.searchsorted(time_s, time_s + np.array([[-0.5], [0.5]]) * HIDDEN_WINDOW_S)
    track = track.copy()
    track.visible[np.ix_(counts[last] - counts[first] > (last - first) / 2, legs)] = 0
    return track


@dataclass(frozen=True)
class Moments:
    """A track at M moments. In a gap the values are interpolated, and `visible` is 0.

    Attributes:
        time_s: [M].
        parts: The moments of each stretch.
        aim_px: [M, 2], the middle of the person's box.
        covariance_mm2: [M, 17, 3, 3], that of one frame, since neighbouring frames err alike.
        found: Bool [M], false in a gap.
    """

    time_s: np.ndarray
    parts: list[slice]
    aim_px: np.ndarray
    pose_2d_px: np.ndarray
    pose_3d_mm: np.ndarray
    covariance_mm2: np.ndarray
    visible: np.ndarray
    found: np.ndarray

    @classmethod
    def of(cls, track: np.recarray, times_s: np.ndarray) -> "Moments":
        moment_of, starts, count = np.full(len(times_s), -1), [], 0
        for frames in stretches(track.frame, times_s):
            starts.append(count)
            opened_s = -np.inf
            for frame in frames:
                if times_s[frame] - opened_s >= MOMENT_S:
                    opened_s, count = times_s[frame], count + 1
                moment_of[frame] = count - 1
        fitted, used = np.flatnonzero(moment_of >= 0), np.flatnonzero(moment_of[track.frame] >= 0)
        members = csr_array(
            (np.ones(len(used)), (moment_of[track.frame[used]], used)), (count, len(track.frame))
        )
        found = members.sum(axis=1) > 0
        time_s = np.bincount(moment_of[fitted], times_s[fitted]) / np.bincount(moment_of[fitted])
        time_s[found] = (members @ times_s[track.frame])[found] / members.sum(axis=1)[found]

        def mean(values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
            each = np.broadcast_to(np.transpose(weights), values.T.shape).T.reshape(len(values), -1)
            sums = members @ (each * values.reshape(each.shape))
            means = sums[found] / (members @ each)[found]
            filled = [np.interp(time_s, time_s[found], column) for column in means.T]
            return np.transpose(filled).reshape(count, *values.shape[1:])

        sureness = (track.visible + 1e-3) / (np.einsum("njaa->nj", track.covariance_mm2) + 1)
        return cls(
            time_s,
            [slice(*ends) for ends in zip(starts, [*starts[1:], count], strict=True)],
            mean(track.box_xywh[:, :2] + track.box_xywh[:, 2:] / 2),
            mean(track.pose_2d_px, sureness),
            mean(track.pose_3d_mm, sureness),
            mean(track.covariance_mm2, sureness),
            mean(track.visible) * found[:, None],
            found,
        )

    def __len__(self) -> int:
        return len(self.time_s)

    @cached_property
    def joined(self) -> np.ndarray:
        """Bool [M - 1]: whether the next moment is in the same stretch."""
        return ~np.isin(np.arange(1, len(self)), [stretch.start for stretch in self.parts])

    @cached_property
    def lasts_s(self) -> np.ndarray:
        """[M], the time that each moment stands for."""
        return np.concatenate([np.gradient(self.time_s[stretch]) for stretch in self.parts])

    def around(self, reach_s: float) -> tuple[np.ndarray, np.ndarray]:
        """For each moment, the first and the last of its stretch that are within reach."""
        ends = np.array([(s.start, s.stop - 1) for s in self.parts])
        first, last = ends.repeat(ends[:, 1] - ends[:, 0] + 1, axis=0).T
        before = np.searchsorted(self.time_s, self.time_s - reach_s)
        after = np.searchsorted(self.time_s, self.time_s + reach_s, "right") - 1
        return np.maximum(before, first), np.minimum(after, last)

    def smoothed(self, values: np.ndarray, reach_s: float) -> np.ndarray:
        """Values [M, ...] under a triangular window that ends `reach_s` to each side."""
        first, last = self.around(reach_s / 2)
        for _ in range(2):
            sums = np.cumsum(values, axis=0, dtype=float)
            values = ((sums[last] - sums[first] + values[first]).T / (last - first + 1)).T
        return values
