"""One person's pose in one image."""

import importlib.util
from dataclasses import dataclass
from typing import Any

import numpy as np

from bcn.core.errors import InputError


@dataclass(frozen=True)
class Pose:
    """The arrays are None where nobody was found. Joints are in the order of `SKELETON.joints`.

    Attributes:
        frame: Counted from 0 in a video; 0 for an image.
        person: Counted from 0: in the order of the boxes, or else by prominence in a still and by
            arrival in a video.
        box_xywh: [4], the box that was given, or else the extent of what is in view, in pixels.
        pose_3d_mm: [17, 3] from the pelvis, in the predictor's `axes`.
        pose_2d_px: [17, 2], x and y in the upright image.
        radius_mm: [17], the radius around each joint that holds the truth 90% of the time.
        spread_mm: [17], the raw deviation, in place of `radius_mm` if the model is not calibrated.
        covariance_mm2: [17, 3, 3], calibrated if the model is.
        time_s: The frame's own time, from the first frame; 0 for a still.
        score: The probability that this is a person; None for a box, if the model cannot tell.
        visible: [17], the probability that each joint is inside the picture.
    """

    file: str
    frame: int
    person: int
    box_xywh: np.ndarray | None = None
    pose_3d_mm: np.ndarray | None = None
    pose_2d_px: np.ndarray | None = None
    radius_mm: np.ndarray | None = None
    spread_mm: np.ndarray | None = None
    covariance_mm2: np.ndarray | None = None
    time_s: float = 0.0
    score: float | None = None
    visible: np.ndarray | None = None

    @property
    def person_found(self) -> bool:
        return self.pose_3d_mm is not None

    def distribution(self) -> Any:
        """A TensorFlow Probability Gaussian in mm: a batch of 17 joints, each in 3D."""
        if not importlib.util.find_spec("tensorflow_probability"):
            raise InputError(
                "This needs TensorFlow Probability, which is not installed.\n"
                "Use covariance_mm2, or install all of bcn: pip install ."
            )
        from bcn.prediction.distribution import predictive_distribution

        if self.pose_3d_mm is None or self.covariance_mm2 is None:
            raise ValueError(f"Nobody was found in {self.file}, so there is no distribution.")
        return predictive_distribution(self.pose_3d_mm, self.covariance_mm2)
