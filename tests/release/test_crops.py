import cv2
import numpy as np
import pytest

from bcn.body.skeleton import JOINT_COUNT, KEYPOINTS
from bcn.data.motion.athletics import sample_athletic_poses
from bcn.data.render.body import load_body
from release import corpus, crops, degradation
from release.labelling import merge_predictions
from release.pack_photos import complete_labels, encode_photo, parse_person
from release.shards import Shard

LEFT_WRIST, RIGHT_WRIST = KEYPOINTS.indices("wrist")
FEET = KEYPOINTS.indices("big_toe", "small_toe", "heel")


def create_photo(stored_size_px=(640, 480), labelled_count=27):
    """Returns a runner's labels on a black image with a white disc at the left wrist."""
    body, builds = load_body(), np.zeros((1, 5))
    bones, joints_m = body.pose(sample_athletic_poses(np.random.default_rng(1), 1), builds)
    points_m = np.hstack([joints_m, body.locate_surface_keypoints(bones, builds)])[0]
    points_px = points_m[:, [2, 1]] * [180, -180] + [350, 240]
    triples = np.column_stack([points_px, np.full(27, 2)])[:labelled_count]
    box = np.hstack([points_px.min(axis=0) - 10, np.ptp(points_px, axis=0) + 20])
    people = parse_person(KEYPOINTS.joints[:labelled_count], triples, box)
    complete_labels(people, 480, has_body_boxes=True)
    image = np.zeros((480, 640, 3), np.uint8)
    cv2.circle(image, np.rint(points_px[LEFT_WRIST] - 0.5).astype(int), 9, (255,) * 3, -1)
    image = cv2.resize(image, stored_size_px, interpolation=cv2.INTER_AREA)
    return "photo", image, people, np.array([640, 480])


@pytest.mark.parametrize("stored_size_px", [(640, 480), (256, 256)])
def test_crop_labels_match_pixels_after_packing_and_framing(stored_size_px, tmp_path):
    Shard.from_images([encode_photo(create_photo(stored_size_px))]).save(tmp_path / "coco-0.npz")
    rng = np.random.default_rng(0)
    rows = corpus.sample_people(corpus.list_shards([tmp_path]), {"coco": 0.5, "feet": 0.5}, 40, rng)
    images, people = corpus.decode_people(rows)
    framing = crops.frame_randomly(people, rng)
    batch = crops.crop_people(images, people, framing, 196)

    indices = np.where(np.linalg.det(framing.rotation) < 0, RIGHT_WRIST, LEFT_WRIST)
    expected_px = 196 * batch["pose_2d"][np.arange(40), indices]
    is_inside = (np.abs(expected_px - 98) < 80).all(axis=1)
    assert set(indices[is_inside]) == {LEFT_WRIST, RIGHT_WRIST}
    for image, point_px in zip(batch["images"][is_inside], expected_px[is_inside], strict=True):
        centroid_px = np.argwhere(image[..., 0] > 128).mean(axis=0)[::-1] + 0.5
        np.testing.assert_allclose(centroid_px, point_px, atol=1)


def test_occluded_keypoints_keep_their_position_label(monkeypatch):
    _, image, people, _ = create_photo()
    people["bounds_xyxy_px"] = 0, 0, 640, 480
    monkeypatch.setattr(degradation, "sample_occluders", lambda *_: np.array([[-1, 0.7, 2, 2]]))
    framing = crops.frame_centred(people)
    batch = crops.crop_people([image], people, framing, 140, np.random.default_rng(0))
    heights = batch["pose_2d"][0, :, 1]
    covered, uncovered = heights > 0.75, (heights > 0.3) & (heights < 0.65)
    assert covered.any() and not batch["unoccluded"][0, covered].any()
    assert batch["unoccluded"][0, uncovered].all()
    assert batch["weight_2d"][0, covered].all() and batch["occlusion_weight"][0, covered].all()


@pytest.mark.parametrize(("offset_px", "is_used"), [(3, True), (60, False)])
def test_teacher_adds_feet_only_where_it_agrees_with_the_labels(offset_px, is_used):
    people = create_photo(labelled_count=JOINT_COUNT)[2]
    labelled_px, ones = people["points_px"][:, :JOINT_COUNT].copy(), np.ones((1, 27))
    outputs = {
        "points_px": create_photo()[2]["points_px"] + offset_px,
        "side_px": np.full((1, 1), 400),
        "error": 0.01 * ones,
    } | dict.fromkeys(("depth_px", "in_image", "unoccluded"), ones)
    merge_predictions(people, outputs, outputs)
    np.testing.assert_array_equal(people["points_px"][:, :JOINT_COUNT], labelled_px)
    assert ((people["weight_2d"][0, FEET] > 0) == is_used).all()
    assert (np.isfinite(people["depth_px"]) == is_used).all()
