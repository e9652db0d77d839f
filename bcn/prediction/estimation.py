"""Estimating a pose in a box: look, crop to what is seen, and look again."""

from dataclasses import dataclass, replace

import numpy as np

from bcn.body import crop
from bcn.body.camera import Camera
from bcn.prediction import detection
from bcn.prediction.appearance import describe
from bcn.prediction.calibration import RADIUS_PER_DEVIATION
from bcn.prediction.model import Engine, ModelInfo
from bcn.prediction.pose import Pose
from bcn.prediction.sighting import Sighting, View

BOX_ODDS = 50  # how much likelier a person is where a user says so
MAX_TIGHTENINGS = 4
LOOSE_BOX = 0.7  # a person who fills less of it than this gets a window of their own
DETECTED_MARGIN = 1.1  # the detector bounds the body, which is larger than its joints
BOX_REACH, CLOSER_REACH_PATCHES = 0.05, 2.1
HOPELESS_PROBABILITY = 0.02
SCORE_POWER = 2  # how far the score of a box counts towards the odds of its pose


def edges_of(image: np.ndarray) -> np.ndarray:
    return np.array([0, 0, image.shape[1], image.shape[0]])


@dataclass(frozen=True)
class Estimator:
    """All that calls an engine. It keeps no state."""

    engine: Engine
    info: ModelInfo
    detects: bool

    def _outputs(self, pixels: np.ndarray, view: View) -> dict[str, np.ndarray]:
        batch = self.engine(pixels[None], *[view.patches] if self.detects else [])
        return {name: value[0] for name, value in batch.items()}

    def look(self, image: np.ndarray, view: View) -> Sighting:
        pixels = view.pixels(image, self.info.image_px)
        outputs = self._outputs(pixels, view)
        if self.detects:
            outputs["appearance"] = describe(pixels, outputs)
        return Sighting.of(outputs, self.info.image_px, view, edges_of(image))

    def detect(self, image: np.ndarray, tile: View) -> np.ndarray:
        """Scored boxes [boxes, 5], with many for each person."""
        people = self._outputs(tile.pixels(image, self.info.image_px), tile)["people"]
        return detection.boxes_in_tile(people, self.info.image_px, tile.window, edges_of(image))

    def confirm(self, image: np.ndarray, scored_box: np.ndarray) -> Sighting:
        """Whoever is in one of the detector's boxes. Its score counts towards theirs."""
        sighting = self._glance(image, scored_box[:4], DETECTED_MARGIN)
        if sighting.sureness > HOPELESS_PROBABILITY:
            sighting = self.closer(image, sighting).merged(sighting)
        return sighting.with_odds(scored_box[4] ** SCORE_POWER)

    def in_box(self, image: np.ndarray, box: np.ndarray) -> Sighting:
        """Whoever is in a user's box. A loose one is tightened, unless that drifts outside it."""
        if not self.info.finds_people:
            return self.look(image, View(crop.window_around(box)))
        sighting = self._glance(image, box, crop.MARGIN)
        for _ in range(MAX_TIGHTENINGS):
            closer = self.closer(image, sighting)
            offset_px = closer.box[:2] + closer.box[2:] / 2 - box[:2]
            if not ((offset_px > 0) & (offset_px < box[2:])).all():
                break
            if closer.view.window[2] > LOOSE_BOX * sighting.view.window[2]:
                sighting = closer.merged(sighting)
                break
            sighting = closer
        return sighting.with_odds(BOX_ODDS) if self.detects else sighting

    def _glance(self, image: np.ndarray, box: np.ndarray, margin: float) -> Sighting:
        """The patches outside the box are skipped, which also tells the model who is meant."""
        view = View(crop.window_around(box, margin)).inside(crop.grown(box, BOX_REACH))
        sighting = self.look(image, view)
        turns = sighting.next_view().turns
        return self.look(image, replace(view, turns=turns)) if turns else sighting

    def closer(self, image: np.ndarray, sighting: Sighting) -> Sighting:
        """Another look, through the window and patches that a sighting asks for."""
        return self.look(
            image, sighting.next_view().near(sighting.pose_2d_px, CLOSER_REACH_PATCHES)
        )

    def again(self, image: np.ndarray, other: Sighting) -> Sighting:
        """This model's estimate of someone whom another has found."""
        view = View(other.view.window, other.view.turns if self.info.finds_people else 0)
        return replace(self.look(image, view), probability=other.probability)

    def with_mirror(self, image: np.ndarray, sighting: Sighting) -> Sighting:
        """Averaged with what the same window shows in a mirror, if the model suits that."""
        if not (sighting.found and self.info.finds_people):
            return sighting
        return sighting.merged(self.look(image, replace(sighting.view, mirrored=True)))

    def fill(self, blank: Pose, sighting: Sighting, camera: Camera) -> Pose:
        """`blank` with the sighting's joints and error bars."""
        sighting = sighting.with_unseen_joints_outside()
        turn = camera.turn_towards(sighting.aim_px) if self.info.axes_follow_crop else np.eye(3)
        covariance_mm2, spread_mm = turn @ sighting.covariance_mm2 @ turn.T, sighting.spread_mm
        calibration = self.info.calibration
        radius_mm = calibration.radii_mm(spread_mm) if calibration else None
        if radius_mm is not None:
            covariance_mm2 *= np.square(radius_mm / RADIUS_PER_DEVIATION / spread_mm)[:, None, None]
        return replace(
            blank,
            box_xywh=sighting.box.copy() if blank.box_xywh is None else blank.box_xywh,
            pose_3d_mm=sighting.pose_3d_mm @ turn.T,
            pose_2d_px=sighting.pose_2d_px.copy(),
            radius_mm=radius_mm,
            spread_mm=None if calibration else spread_mm,
            covariance_mm2=covariance_mm2,
            score=sighting.probability,
            visible=sighting.visible,
        )
