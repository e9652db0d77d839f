"""One look at one person: what the model gave, in the image's own axes."""

from dataclasses import dataclass, replace

import numpy as np

from bcn.body import crop
from bcn.body.skeleton import JOINT_COUNT, PELVIS, SKELETON
from bcn.body.turns import turn_matrix, turns_to_upright
from bcn.core.caching import ComputedOnce
from bcn.prediction.model import GRID

FOUND_PROBABILITY = 0.5
# As shares of the window: for a model that does not say, and for a joint that it cannot see.
USUAL_MISS, UNSEEN_MISS = 0.03, 0.1
NEAR_EDGE = 0.3  # likewise: an unseen joint further inside the picture is hidden, not cut off
SURER_POWER = 4  # of two looks at a joint, the surer counts for much more
LEAST_WINDOW_PX = 16
# Two looks at one person differ by about this share of the window, at most joints.
SAME_JOINT, SAME_PERSON_SHARE = 0.06, 0.35


@dataclass(frozen=True)
class View:
    """How to look at an image.

    Attributes:
        window: [3]; see `bcn.body.crop`.
        turns: The quarter turns that the crop is given, before any mirroring.
        kept: bool [patches] of the window, row after row: the ones to look at. None is all.
    """

    window: np.ndarray
    turns: int = 0
    mirrored: bool = False
    kept: np.ndarray | None = None

    @property
    def motion(self) -> np.ndarray:
        """[3, 3], from the image's camera axes to the crop's."""
        return turn_matrix(self.turns, self.mirrored).round()

    def pixels(self, image: np.ndarray, size_px: int) -> np.ndarray:
        return np.ascontiguousarray(self._turned(crop.crop(image, self.window, size_px)))

    @property
    def patches(self) -> np.ndarray:
        """[count]: the numbers of those that are kept, in `pixels`."""
        kept = np.full(GRID**2, True) if self.kept is None else self.kept
        return np.flatnonzero(self._turned(kept.reshape(GRID, GRID)))

    def _turned(self, grid: np.ndarray) -> np.ndarray:
        return np.rot90(grid, self.turns)[:, :: -1 if self.mirrored else 1]

    def near(self, pose_2d_px: np.ndarray, reach_patches: float) -> "View":
        """With only the patches within reach of a skeleton [17, 2]."""
        outline = crop.along_bones(crop.to_crop(pose_2d_px, self.window))
        distances = crop.patch_distances(outline, GRID)
        return replace(self, kept=distances < distances.min() + reach_patches)

    def inside(self, box: np.ndarray) -> "View":
        """With only the patches that a box touches."""
        corners = crop.to_crop(np.array([box[:2], box[:2] + box[2:]]), self.window)
        edges = corners.ravel() + np.array([-0.5, -0.5, 0.5, 0.5]) / GRID
        return replace(self, kept=crop.within(crop.patch_centres(GRID), edges))


@dataclass(frozen=True)
class Sighting:
    """The arrays have a row for each joint.

    Attributes:
        edges: [4], of the picture.
        pose_3d_mm, covariance_mm2: [17, 3] and [17, 3, 3], raw, in the model's axes.
        probability: That anyone is there; None if the model cannot tell.
        in_view: [17], the probability that a joint is in both window and picture; likewise.
        miss_px: [17], the expected distance of a joint in view from `pose_2d_px`.
        appearance: From `appearance.describe`; empty but for the pretrained model.
    """

    view: View
    edges: np.ndarray
    pose_2d_px: np.ndarray
    pose_3d_mm: np.ndarray
    covariance_mm2: np.ndarray
    probability: float | None
    in_view: np.ndarray | None
    miss_px: np.ndarray
    appearance: np.ndarray

    @classmethod
    def of(
        cls, outputs: dict[str, np.ndarray], crop_px: int, view: View, edges: np.ndarray
    ) -> "Sighting":
        """From an engine's outputs for one crop."""
        motion, order = view.motion, SKELETON.mirror if view.mirrored else slice(None)
        pose_2d = (outputs["pose_2d_px"][order] / crop_px - 0.5) @ motion[:2, :2] + 0.5
        miss = outputs.get("miss_2d_px", np.full(JOINT_COUNT, USUAL_MISS * crop_px)) / crop_px
        return cls(
            view,
            edges,
            crop.from_crop(pose_2d, view.window),
            outputs["pose_3d_mm"][order] @ motion,
            motion.T @ outputs["raw_covariance_mm2"][order] @ motion,
            float(outputs["person_probability"]) if "person_probability" in outputs else None,
            outputs["in_view"][order] if "in_view" in outputs else None,
            view.window[2] * miss[order],
            outputs.get("appearance", np.zeros(0)),
        )

    def with_unseen_joints_outside(self) -> "Sighting":
        """The model knows better that the picture cuts a joint off than where that joint is."""
        if self.in_view is None:
            return self
        margins_px, window = self._margins_px(), self.view.window
        side, margin_px = margins_px.argmin(axis=1), margins_px.min(axis=1)
        stray = (self.in_view < 0.5) & crop.within(self.pose_2d_px, crop.edges_of(window))
        stray &= (margin_px >= 0) & (margin_px < NEAR_EDGE * window[2])
        outwards = np.array([[-1, 0], [0, -1], [1, 0], [0, 1]])[side]
        shift_px = stray * (margin_px + USUAL_MISS * window[2])
        return replace(self, pose_2d_px=self.pose_2d_px + shift_px[:, None] * outwards)

    def rescale(self, edges: np.ndarray) -> "Sighting":
        """Return this estimate in the pixels of the same frame, resized to `edges` [4]."""
        scale_xy, window = edges[2:] / self.edges[2:], self.view.window
        window = crop.window_around(window[[0, 1, 2, 2]] * np.tile(scale_xy, 2), margin=1)
        return replace(
            self,
            view=View(window, self.view.turns),
            edges=edges,
            pose_2d_px=self.pose_2d_px * scale_xy,
            miss_px=self.miss_px * scale_xy.max(),
        )

    def _margins_px(self) -> np.ndarray:
        """[17, 4]: how far each joint is inside each of the picture's edges."""
        return np.hstack([self.pose_2d_px - self.edges[:2], self.edges[2:] - self.pose_2d_px])

    @property
    def spread_mm(self) -> np.ndarray:
        return np.sqrt(np.trace(self.covariance_mm2, axis1=1, axis2=2) / 3)

    @property
    def sureness(self) -> float:
        """A model that cannot tell takes the person for granted."""
        return 1.0 if self.probability is None else self.probability

    @property
    def found(self) -> bool:
        return self.sureness >= FOUND_PROBABILITY

    @property
    def seen(self) -> np.ndarray:
        """`in_view`, or ones."""
        return np.ones(JOINT_COUNT) if self.in_view is None else self.in_view

    @property
    def visible(self) -> np.ndarray:
        """[17], the probability that a joint is in the picture: over a half if it lies there."""
        miss_px = self.seen * self.miss_px + (1 - self.seen) * UNSEEN_MISS * self.view.window[2]
        return 0.5 + 0.5 * np.tanh(1.5 * self._margins_px().min(axis=1) / miss_px)

    @ComputedOnce
    def outline_px(self) -> np.ndarray:
        return crop.along_bones(self.pose_2d_px)

    @ComputedOnce
    def box(self) -> np.ndarray:
        """[4], the extent of the part of the skeleton that is in the picture."""
        return crop.box_within(self.outline_px, self.edges)

    @property
    def aim_px(self) -> np.ndarray:
        """What the cameras that the model learned from were aimed at."""
        return self.pose_2d_px[PELVIS] if self.in_view is None else self.box[:2] + self.box[2:] / 2

    @property
    def prominence(self) -> float:
        return self.sureness * float(np.hypot(*self.box[2:]))

    def next_view(self) -> View:
        """Around the person, and turned so that they are upright."""
        inside_px = self.pose_2d_px.clip(self.edges[:2], self.edges[2:])
        window = crop.window_around(crop.box_around(inside_px))
        window[2] = max(window[2], LEAST_WINDOW_PX)
        turns = self.view.turns
        # The present turns stay until the person leans far.
        seen_px = np.where(self.seen[:, None] > 0.5, self.pose_2d_px, np.nan)
        return View(window, (turns + turns_to_upright(seen_px @ turn_matrix(turns)[:2, :2].T)) % 4)

    def with_odds(self, factor: float) -> "Sighting":
        """After other evidence multiplies the odds that someone is there."""
        if self.probability is None:
            return self
        odds = factor * self.probability
        return replace(self, probability=float(odds / max(odds + 1 - self.probability, 1e-12)))

    def merged(self, other: "Sighting") -> "Sighting":
        """The mean of two looks at one person. Where they disagree, the covariance grows."""
        sureness = self.miss_px**-SURER_POWER, other.miss_px**-SURER_POWER
        share = (sureness[1] / (sureness[0] + sureness[1]))[:, None]
        half_gap_mm = (other.pose_3d_mm - self.pose_3d_mm) / 2
        disagreement_mm2 = half_gap_mm[:, :, None] * half_gap_mm[:, None]
        return replace(
            self,
            pose_2d_px=self.pose_2d_px + share * (other.pose_2d_px - self.pose_2d_px),
            pose_3d_mm=self.pose_3d_mm + half_gap_mm,
            covariance_mm2=(self.covariance_mm2 + other.covariance_mm2) / 2 + disagreement_mm2,
            in_view=None if self.in_view is None else (self.seen + other.seen) / 2,
            miss_px=(self.miss_px + other.miss_px) / 2,
        )

    def is_same_person(self, other: "Sighting") -> bool:
        """Of two sightings in one image."""
        reach_px = SAME_JOINT * max(self.view.window[2], other.view.window[2])
        squares = np.square((self.pose_2d_px - other.pose_2d_px) / reach_px).sum(axis=1)
        weights = np.minimum(self.seen, other.seen) + 0.01
        return bool(weights @ np.exp(-squares / 2) > SAME_PERSON_SHARE * weights.sum())


def distinct(sightings: list[Sighting]) -> list[Sighting]:
    """Without those that show the same person as an earlier one."""
    kept: list[Sighting] = []
    for sighting in sightings:
        if not any(map(sighting.is_same_person, kept)):
            kept.append(sighting)
    return kept
