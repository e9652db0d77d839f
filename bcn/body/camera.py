"""A pinhole camera, whose axes are x right, y down and z forward."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Camera:
    """`centre_px` [2] is where its z axis meets the image."""

    focal_px: float
    centre_px: np.ndarray

    @classmethod
    def of(cls, shape: tuple[int, ...], focal_px: float | None = None) -> "Camera":
        """For an image [H, W, ...]. An unknown focal length is guessed to be its diagonal."""
        return cls(focal_px or math.hypot(*shape[:2]), np.array(shape[1::-1]) / 2)

    def turn_towards(self, point_px: np.ndarray) -> np.ndarray:
        """[3, 3], from the axes of a camera that is aimed at a point of the image to these."""
        x, y = (point_px - self.centre_px) / self.focal_px
        axes = np.array([[1, -x * y, x], [0, 1 + x * x, y], [-x, -y, 1]])
        return axes / np.linalg.norm(axes, axis=0)
