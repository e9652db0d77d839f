"""Recognizing a person who returns."""

import numpy as np
import pytest

import bcn
from bcn.media.video_writer import VideoWriter
from bcn.prediction.appearance import Gallery, compare_appearances, describe
from tests.bcn.prediction.rectangles import rectangle_engine, scene, use
from tests.bcn.toys import standing_mm, standing_px

FPS = 30
RED, GREEN = (255, 0, 0), (0, 255, 0)
# Postures, with the features that they give. Their cosine, 0.8, is lower than most strangers'.
STANDING = {"pose_3d_mm": standing_mm(), "appearance": np.tile([1.0, 0.0], (17, 1))}
CROUCHING = {"pose_3d_mm": standing_mm()[:, [0, 2, 1]], "appearance": np.tile([0.8, 0.6], (17, 1))}


def describe_person(top=RED, bottom=RED, **outputs):
    pixels = np.full((196, 196, 3), top, np.uint8)
    pixels[98:] = bottom
    defaults = STANDING | {"pose_2d_px": standing_px() + 98, "in_view": np.ones(17)}
    return describe(pixels, defaults | outputs)


def test_describe_samples_each_part_separately():
    is_changed = (describe_person() != describe_person(bottom=GREEN)).any(axis=1)
    assert is_changed.tolist() == [False, False, False, True, True]


def test_compare_appearances_returns_cosine_colour_overlap_and_direction_distance():
    others = describe_person(), describe_person(GREEN, GREEN, pose_3d_mm=-standing_mm())
    appearance = describe_person(appearance=CROUCHING["appearance"])
    np.testing.assert_allclose(
        compare_appearances(np.array(others), appearance), [[0.8, 1, 0], [0.8, 0, 2]], atol=0.01
    )


def test_gallery_discounts_feature_change_that_posture_explains():
    gallery = Gallery()
    gallery.add(describe_person(), 0.0)
    same_posture = describe_person(appearance=CROUCHING["appearance"])
    assert gallery.evidence(describe_person(**CROUCHING)) > gallery.evidence(same_posture) + 2


def run_posture_engine(crops, patches=None):
    """Report a rectangle that is about as wide as it is tall as crouching."""
    outputs = rectangle_engine(crops, patches)
    width_px, height_px = np.ptp(outputs["pose_2d_px"][0], axis=0)
    posture = CROUCHING if width_px > 0.6 * height_px else STANDING
    return outputs | {name: values[None] for name, values in posture.items()}


def predict_return(directory, monkeypatch, returning, **options):
    """Return the numbers found in each frame of `returning`, after a red person has left."""
    use(monkeypatch, run_posture_engine)
    earlier = [[(x, 60, 30, 120, *RED)] for x in range(60, -60, -12)] + [[]] * 17
    with VideoWriter(directory / "return.mp4", FPS) as writer:
        for boxes in earlier + [[box] for box in returning]:
            writer.write(scene(*boxes))
    frames = list(bcn.Predictor().stream(directory / "return.mp4", **options))[len(earlier) :]
    return [[pose.person for pose in poses if pose.person_found] for _, poses in frames]


@pytest.mark.parametrize("boxes", [None, (60, 60, 30, 120)])
def test_person_who_returns_crouching_keeps_id_from_first_frame(tmp_path, monkeypatch, boxes):
    returning = [(300, 110, 60, 70, *RED)] * 8
    assert predict_return(tmp_path, monkeypatch, returning, boxes=boxes) == [[0]] * 8


def test_stranger_who_arrives_crouching_gets_new_id(tmp_path, monkeypatch):
    assert predict_return(tmp_path, monkeypatch, [(300, 110, 60, 70, *GREEN)] * 8)[-1] == [1]


def test_box_reclaims_person_who_is_recognized_late(tmp_path, monkeypatch):
    returning = [(300, 60, 30, 120, *colour) for colour in [GREEN] * 10 + [RED] * 4]
    track_ids = predict_return(tmp_path, monkeypatch, returning, boxes=(60, 60, 30, 120))
    assert (track_ids[9], track_ids[-1]) == ([], [0])
