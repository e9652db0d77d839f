import cv2
import numpy as np
import pytest

from bcn.body import crop
from bcn.body.skeleton import SKELETON
from bcn.data import fresh_crops, store
from bcn.data.rehearsal import rehearse
from tests.bcn.toys import standing_mm, standing_px

SIZE_PX, MARKED = 64, SKELETON.index("left_elbow")


def dataset_of(folder, wide, change=lambda labels: None):
    """One person, with a white dot on the left elbow of a dark picture."""
    pose_px = standing_px() + 200
    image = cv2.circle(
        np.full((400, 400, 3), 30, np.uint8),
        pose_px[MARKED].round().astype(int).tolist(),
        6,
        (255,) * 3,
        -1,
    )
    window = crop.window_around(crop.box_around(pose_px))
    labels = store.blank_labels(1)
    labels["window_px"], labels["pose_2d"] = window, crop.to_crop(pose_px + 0.5, window)
    labels["pose_camera_mm"] = standing_mm()
    change(labels[0])
    around = crop.window_around([*window, window[2]], store.SURROUNDINGS)
    crops = crop.crop(image, window, 128), crop.crop(image, around, 256)
    key = store.ClipKey("a", "b", 1, "c")
    store.write_clip(folder, key, labels, [crops if wide else crops[0]])
    return store.finish(folder, store.Description("dot", 128, ["camera"], "own"), [key])


def draws(dataset, count=150):
    rng = np.random.default_rng(0)
    return fresh_crops.stack(
        [fresh_crops.fresh_crop(dataset, 0, SIZE_PX, rng) for _ in range(count)]
    )


@pytest.mark.parametrize("wide", [True, False])
def test_labels_move_with_the_picture(tmp_path, wide, monkeypatch):
    monkeypatch.setattr(fresh_crops, "HIDDEN_FACE_SHARE", 0)
    batch, sides = draws(dataset_of(tmp_path, wide)), set()
    for image, pose_2d, pose_mm, in_view in zip(
        *(batch[name] for name in ("images", "pose_2d", "pose_3d_mm", "in_view")), strict=True
    ):
        flat, moved = pose_mm[:, :2], pose_2d - pose_2d[0]
        np.testing.assert_allclose(
            moved / np.abs(moved).max(), flat / np.abs(flat).max(), atol=1e-4
        )
        # A mirrored person is still right-handed, so the dot is then on the right elbow.
        forward = np.cross(pose_mm[SKELETON.index("left_hip")], pose_mm[SKELETON.index("thorax")])
        assert forward @ pose_mm[SKELETON.index("nose")] > 0
        for joint in (MARKED, SKELETON.mirror[MARKED]):
            x, y = (SIZE_PX * pose_2d[joint]).astype(int)
            if in_view[joint] and image[y, x].mean() > 60:
                sides.add(joint)
                break
        else:
            assert (
                not in_view[[MARKED, SKELETON.mirror[MARKED]]].all()
                or np.ptp(pose_2d, 0).max() < 0.5
            )
    assert len(sides) == 2
    assert (batch["in_view"].mean() < 0.99) == wide


def test_a_joint_that_is_cut_off_lies_on_black_or_outside_the_crop(tmp_path):
    batch = draws(dataset_of(tmp_path, wide=True))
    cut = (batch["in_view"] == 0) & crop.within(batch["pose_2d"], np.array([0, 0, 0.99, 0.99]))
    x, y = (SIZE_PX * batch["pose_2d"][cut]).astype(int).T
    assert cut.sum() > 5
    assert np.mean(batch["images"][np.nonzero(cut)[0], y, x] == 0) > 0.9


def test_missing_labels_are_masked_and_legs_below_the_picture_are_known_to_be(tmp_path):
    shins = [j for j, name in enumerate(SKELETON.joints) if name.endswith(("knee", "ankle"))]
    wrist = SKELETON.index("left_wrist")

    def cut(row):
        row["pose_2d"][[*shins, wrist]] = row["pose_camera_mm"][:] = np.nan
        row["has_2d"][[*shins, wrist]] = False
        row["box"], row["picture_edges"] = (0.3, 0.1, 0.4, 0.5), (-1, -1, 2, 0.6)

    sample = fresh_crops.stored_crop(dataset_of(tmp_path, True, cut), 0, SIZE_PX)
    assert all(np.isfinite(array).all() for array in sample.values())
    assert np.flatnonzero(sample["weight_2d"] == 0).tolist() == [*shins, wrist]
    assert np.flatnonzero(sample["knows_view"] == 0).tolist() == [wrist]
    assert not sample["in_view"][shins].any() and not sample["has_3d"].any()


def test_kept_patches_hold_the_joints(tmp_path):
    batch = draws(dataset_of(tmp_path, wide=True), 20)
    kept = fresh_crops.patches_near_people(batch, 14, 100, np.random.default_rng(0))
    of_joints = (14 * batch["pose_2d"]).astype(int) @ [1, 14]
    held = (of_joints[..., None] == kept[:, None]).any(axis=-1)
    assert held[batch["in_view"] > 0].mean() > 0.97
    assert (np.diff(kept) > 0).all()


def test_rehearsals_miss_by_what_they_say_and_their_depths_are_a_fair_guess():
    views = rehearse(np.tile(standing_mm() * [1, -1, -1], (2000, 1, 1)), np.random.default_rng(0))
    observed, seen = views["observed"], views["observed"][..., 4] == 1
    misses = np.linalg.norm(observed[..., :2] - views["pose_2d"], axis=-1)
    assert 0.8 < np.mean(misses[seen] / np.exp(observed[seen, 3])) < 1.6
    assert 0.5 < np.corrcoef(observed[seen, 2], views["pose_3d_mm"][seen, 2])[0, 1] < 0.97
    assert 0.05 < 1 - seen.mean() < 0.3
    assert crop.within(views["pose_2d"], np.array([-0.1, -0.1, 1.1, 1.1]))[seen].mean() > 0.99
