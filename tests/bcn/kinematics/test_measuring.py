from dataclasses import replace

import numpy as np
import pytest

from bcn.body.geometry import bone_lengths
from bcn.body.skeleton import SKELETON
from bcn.kinematics.measuring import motions
from bcn.kinematics.track import runs
from tests.bcn.kinematics import acting
from tests.bcn.kinematics.acting import knees_deg, measured, poses_of

TIME_S = np.arange(0, 3, 1 / 20)
ANKLES = SKELETON.indices("ankle")


def width_deg(motion, angle="left_knee_flexion"):
    return motion.high_deg[angle] - motion.low_deg[angle]


@pytest.fixture(scope="module")
def squatting():
    joints_mm, true_deg = acting.squat(TIME_S)
    poses = poses_of(joints_mm, TIME_S)
    return poses, true_deg, measured(poses)


def test_a_squat_gives_its_angles_and_one_skeleton_on_the_floor(squatting):
    poses, true_deg, motion = squatting
    assert np.abs(knees_deg(motion) - true_deg).mean() < 3
    assert motion.angles_deg["trunk_lean"].max() == pytest.approx(36, abs=4)
    assert motion.angles_deg["left_shoulder_flexion"].max() == pytest.approx(110, abs=8)

    lengths_mm = bone_lengths(motion.joints_mm)
    assert np.ptp(lengths_mm, axis=0).max() < 1e-6
    np.testing.assert_allclose(bone_lengths(motion.joints_mm[:, SKELETON.mirror]), lengths_mm)
    assert motion.bone_lengths_mm["knee"] == pytest.approx(acting.THIGH, rel=0.03)

    true_mm = acting.squat(TIME_S)[0]
    assert np.linalg.norm(motion.joints_mm - true_mm, axis=-1).mean() < 45
    assert np.ptp(motion.joints_mm[:, ANKLES], axis=0).max() < 10
    summary = motion.summary()
    assert (summary["angles"]["left_knee_flexion"]["repetitions"], summary["distance_m"]) == (2, 0)
    assert not motion.notes
    np.testing.assert_allclose(motion.points_px, [p.pose_2d_px for p in poses], atol=2)


def test_legs_behind_a_desk_give_no_angles_and_no_distance(squatting):
    vague = np.where(np.isin(np.arange(17), ANKLES), 10, 1)[:, None, None]
    motion = measured([replace(p, covariance_mm2=vague * p.covariance_mm2) for p in squatting[0]])
    assert np.isnan(knees_deg(motion)).all()
    assert np.isfinite(motion.angles_deg["left_elbow_flexion"]).all()
    assert motion.summary()["distance_m"] is None


@pytest.mark.parametrize(
    ("heading_deg", "focal_px"), [(0, None), (-65, None), (110, acting.FOCAL_PX)]
)
def test_a_walk_goes_its_distance_with_feet_that_stay(heading_deg, focal_px):
    time_s = TIME_S[:45]
    joints_mm, true_deg = acting.walk(time_s)
    poses = poses_of(joints_mm, time_s, heading_deg, focal_px=focal_px)
    motion = measured(poses, focal_px=focal_px)
    assert motion.summary()["distance_m"] == pytest.approx(2.2, rel=0.06)
    assert motion.summary()["mean_speed_m_s"] == pytest.approx(1, rel=0.06)
    np.testing.assert_allclose(motion.root_mm[-1], joints_mm[-1, 0], atol=130)
    assert motion.camera_to_world[1, :3] @ acting.to_camera(heading_deg)[:, 1] > np.cos(
        np.radians(3)
    )
    assert np.abs(knees_deg(motion) - true_deg).mean() < 6
    assert knees_deg(motion).max() == pytest.approx(true_deg.max(), abs=8)
    assert motion.focal_px == pytest.approx(acting.FOCAL_PX, rel=1e-4 if focal_px else 0.2)
    for foot, ankle in enumerate(ANKLES):
        for stance in runs(np.abs((time_s + foot / 2) % 1 - 0.25) < 0.21):
            assert np.ptp(motion.joints_mm[stance, ankle], axis=0).max() < 30


def test_a_jump_leaves_the_floor():
    time_s = TIME_S[:40]
    joints_mm = acting.squat(0 * time_s + 0.2)[0]
    joints_mm[..., 1] += (9810 / 2 * (time_s - 0.75) * (1.25 - time_s)).clip(0)[:, None]
    motion = measured(poses_of(joints_mm, time_s))
    assert np.ptp(motion.joints_mm[:, ANKLES[0], 1]) == pytest.approx(307, abs=45)
    assert motion.planted[:10].all()
    assert not motion.planted[17:24].any()


@pytest.mark.parametrize("rate", [240, "uneven"])
def test_the_rate_changes_neither_the_angles_nor_their_intervals(rate, squatting):
    steps_s = np.random.default_rng(0).choice([1 / 120, 1 / 24, 1 / 10], 30)
    time_s = np.cumsum([0, *steps_s]) if rate == "uneven" else np.arange(0, 1.5, 1 / rate)
    joints_mm, true_deg = acting.squat(time_s)
    motion = measured(poses_of(joints_mm, time_s))
    assert np.abs(knees_deg(motion) - true_deg).mean() < 3.5
    assert width_deg(motion).mean() == pytest.approx(width_deg(squatting[2]).mean(), rel=0.15)


def test_intervals_widen_where_the_view_hides_the_bend():
    time_s = TIME_S[:12]
    joints_mm = acting.squat(0 * time_s + 0.3)[0]
    side, front = (measured(poses_of(joints_mm, time_s, heading)) for heading in (0, -90))
    assert width_deg(front).mean() > 1.5 * width_deg(side).mean()


def test_short_gaps_are_bridged_and_long_ones_stay_empty(squatting):
    poses, true_deg, whole = squatting
    short, long = slice(8, 13), slice(25, 40)
    lost = np.r_[0:2, short, long]
    motion = measured([acting.unseen(p) if p.frame in lost else p for p in poses])
    assert list(motion.frame[motion.bridged]) == list(range(8, 13))
    assert list(motion.frame[np.isnan(knees_deg(motion)).any(axis=1)]) == list(range(25, 40))
    assert np.isnan(motion.joints_mm[23:38]).all()
    assert np.nanmax(np.abs(knees_deg(motion) - true_deg[2:])) < 12
    assert width_deg(motion)[8] > 1.2 * width_deg(whole)[10]
    assert motion.notes == ["The person is lost for 0.8 s in all, which the figures leave out."]


def test_a_glimpse_and_joints_that_leave_for_a_while_are_noted(squatting):
    poses = [acting.unseen(p) if 3 <= p.frame < 12 else p for p in squatting[0][:30]]
    poses[-4:] = [replace(p, visible=1.0 * ~np.isin(range(17), ANKLES)) for p in poses[-4:]]
    motion = measured(poses)
    assert motion.frame[0] == 12
    assert "Glimpses" in motion.notes[-2]
    assert "cut off" in motion.notes[-1]


def test_a_wild_frame_and_a_knee_bent_backwards_are_not_followed():
    time_s = TIME_S[:20]
    joints_mm = acting.squat(0 * time_s)[0]
    joints_mm[:, SKELETON.index("left_knee"), 0] -= 110
    joints_mm[10, SKELETON.index("right_wrist"), 1] += 500
    motion = measured(poses_of(joints_mm, time_s, 0, noise=0))
    assert motion.angles_deg["left_knee_flexion"] == pytest.approx(-5, abs=0.1)
    assert np.ptp(motion.angles_deg["right_elbow_flexion"]) < 3


def test_joints_out_of_the_picture_give_no_angles(squatting):
    def waist_up(pose):
        visible, lower = np.ones(17), SKELETON.indices("pelvis", "hip", "knee", "ankle")
        visible[lower] = 0.9 if pose.frame % 6 == 0 else 0.1
        return replace(pose, visible=visible)

    motion = measured([waist_up(pose) for pose in squatting[0][:30]])
    given = {name for name, angle in motion.angles_deg.items() if np.isfinite(angle).any()}
    assert given == {"left_elbow_flexion", "right_elbow_flexion"}
    assert np.isnan(motion.joints_mm[:, ANKLES]).all()
    assert motion.summary()["distance_m"] is None
    assert "feet are hidden or cut off" in motion.notes[0]


def test_a_moving_camera_gives_angles_and_no_path():
    time_s = TIME_S[:30]
    joints_mm, true_deg = acting.walk(time_s)
    motion = measured(poses_of(joints_mm, time_s), pan_px=1)
    assert "camera moves" in motion.notes[0]
    assert (motion.has_path, motion.summary()["distance_m"]) == (False, None)
    assert not motion.root_mm[:, ::2].any()
    assert np.abs(knees_deg(motion) - true_deg).mean() < 6


def test_someone_who_never_stands_has_a_wide_lean():
    time_s = TIME_S[:12]
    motion = measured(poses_of(acting.squat(0 * time_s + 0.75)[0], time_s, -90))
    assert "assumes a level camera" in motion.notes[0]
    assert width_deg(motion, "trunk_lean").min() > 50


def test_the_height_is_the_main_persons_and_a_glimpse_is_no_track():
    time_s = TIME_S[:20]
    people = [poses_of(acting.squat(time_s)[0], time_s, person=person) for person in range(3)]
    for person, frames in ((0, 14), (2, 4)):
        people[person][frames:] = map(acting.unseen, people[person][frames:])
    other, main = motions(acting.recorded(*people), 1.0)
    assert [(m.person, m.height_m) for m in (other, main)] == [(0, 1.7), (1, 1.0)]
    assert "average adult" in other.notes[0]
    assert main.joints_mm[0, SKELETON.index("head"), 1] == pytest.approx(980, abs=25)
