"""The 1 Euro filter (Casiez et al., 2012): steady when a person is still, prompt when fast."""

import dataclasses

import numpy as np

from bcn.prediction.pose import Pose

STILL_CUTOFF_HZ = 1.5
CUTOFF_HZ_PER_BODY_SPEED = 12.0  # with speed in sizes of the person per second
SPEED_CUTOFF_HZ = 1.0


class Smoother:
    """Smooths each person's joints through one video, using only the past."""

    def __init__(self) -> None:
        self._state: dict[tuple[int, str], tuple[float, np.ndarray, np.ndarray]] = {}

    def __call__(self, poses: list[Pose]) -> list[Pose]:
        """Those of one frame. Frames must come with rising `time_s`."""
        present = {pose.person for pose in poses}
        self._state = {key: state for key, state in self._state.items() if key[0] in present}
        return [
            dataclasses.replace(
                pose,
                pose_3d_mm=self._filter((pose.person, "3d"), pose.time_s, pose.pose_3d_mm),
                pose_2d_px=self._filter((pose.person, "2d"), pose.time_s, pose.pose_2d_px),
            )
            for pose in poses
        ]

    def _filter(
        self, key: tuple[int, str], time_s: float, points: np.ndarray | None
    ) -> np.ndarray | None:
        state = self._state.pop(key, None)
        if points is None:
            return None
        velocity = np.zeros_like(points)
        if state:
            last_s, last, velocity = state
            step_s, moved = time_s - last_s, points - last
            velocity = velocity + _gain(SPEED_CUTOFF_HZ, step_s) * (moved / step_s - velocity)
            speed = np.linalg.norm(velocity, axis=-1, keepdims=True) / np.ptp(points, axis=0).max()
            cutoff_hz = STILL_CUTOFF_HZ + CUTOFF_HZ_PER_BODY_SPEED * speed
            points = last + _gain(cutoff_hz, step_s) * moved
        self._state[key] = time_s, points.copy(), velocity
        return points


def _gain(cutoff_hz: float | np.ndarray, step_s: float) -> float | np.ndarray:
    return 1 / (1 + 1 / (2 * np.pi * cutoff_hz * step_s))
