import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bcn.body.camera import Camera
from bcn.body.skeleton import SKELETON
from bcn.kinematics import rig
from bcn.kinematics.angles import ANGLES, joint_angles_deg
from bcn.kinematics.costs import ray_axes
from bcn.kinematics.equations import Equations
from bcn.kinematics.steadiness import Background, first_move_s
from bcn.kinematics.summary import summarise_angle
from tests.bcn.kinematics import acting

UP = np.array([0, 1, 0])


def test_the_rigs_derivatives_are_those_of_finite_differences():
    rng = np.random.default_rng(0)
    freedoms, base = rng.normal(0, 1, (1, len(rig.FREE_JOINTS))), Rotation.random(1, 0).as_matrix()
    lengths = rng.uniform(100, 400, len(rig.BONES))
    posed = rig.Posed.of(freedoms, base, lengths)
    nudged = [rig.Posed.of(freedoms + 1e-6 * e, base, lengths) for e in np.eye(freedoms.size)]
    nudged += [rig.Posed.of(freedoms, base, lengths + 1e-6 * e) for e in np.eye(lengths.size)]
    expected = np.stack([(each.joints_mm - posed.joints_mm) / 1e-6 for each in nudged], axis=-1)
    found = np.concatenate([posed.by_freedoms(), posed.by_lengths()], axis=-1)
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_the_banded_solution_is_that_of_dense_least_squares():
    rng, count, own, shared = np.random.default_rng(0), 6, 3, 2
    equations, rows, residuals = Equations(count, own, shared), [], []
    for tied in (1, 2):
        values, by = (
            rng.normal(size=(count + 1 - tied, 4)),
            rng.normal(size=(count + 1 - tied, 4, tied * own + shared)),
        )
        equations.add(0, values, by)
        for moment, block in enumerate(by):
            wide = np.zeros((4, count * own + shared))
            wide[:, moment * own : (moment + tied) * own], wide[:, -shared:] = np.split(
                block, [-shared], 1
            )
            rows.append(wide)
        residuals.append(values.ravel())
    values = rng.normal(size=(count - 2, own))
    equations.add_differences(
        np.tile([1.0, -2, 1], (count - 2, 1)), values, np.full_like(values, 4)
    )
    rows.append(
        np.pad(2 * np.kron(np.diff(np.eye(count), 2, axis=0), np.eye(own)), [(0, 0), (0, shared)])
    )
    expected = np.linalg.lstsq(np.vstack(rows), -np.concatenate([*residuals, 2 * values.ravel()]))[
        0
    ]
    np.testing.assert_allclose(np.concatenate(equations.solve(), axis=None), expected, atol=1e-9)


def test_ray_axes_are_the_cameras():
    camera, point_px = Camera.of((720, 1280), 900), np.array([100.0, 650])
    found = ray_axes((point_px - camera.centre_px)[None], 900)[0]
    np.testing.assert_allclose(found, camera.turn_towards(point_px), atol=1e-12)


def standing():
    ankle = np.zeros((1, 3))
    return acting.body(np.array([[0, 829.9999, 0]]), [ankle, ankle], 0, 0, 0)[0][0] * [0, 1, 1]


ARM, LEG = ("elbow", "wrist"), ("knee", "ankle")


@pytest.mark.parametrize("side", acting.SIDES)
@pytest.mark.parametrize(
    ("angle", "pivot", "moved", "towards", "degrees"),
    [
        ("knee_flexion", "knee", ["ankle"], "back", 110),
        ("elbow_flexion", "elbow", ["wrist"], "forward", 75),
        *(("hip_flexion", "hip", LEG, "forward", degrees) for degrees in (125, -20)),
        *(("hip_abduction", "hip", LEG, "out", degrees) for degrees in (40, -15)),
        *(("shoulder_flexion", "shoulder", ARM, "forward", degrees) for degrees in (160, -45)),
        *(("shoulder_abduction", "shoulder", ARM, "out", degrees) for degrees in (150, 90)),
    ],
)
def test_a_move_in_one_plane_reads_as_on_a_goniometer(side, angle, pivot, moved, towards, degrees):
    joints = standing()
    axis = {"forward": [0, 0, 1], "back": [0, 0, -1], "out": [-acting.SIDES[side], 0, 0]}[towards]
    centre = joints[SKELETON.index(f"{side}_{pivot}")]
    at = [SKELETON.index(f"{side}_{name}") for name in moved]
    joints[at] = centre + Rotation.from_rotvec(np.radians(degrees) * np.array(axis)).apply(
        joints[at] - centre
    )
    turn = Rotation.random(rng=0)
    found = joint_angles_deg(turn.apply(joints), turn.apply(UP)) - joint_angles_deg(standing(), UP)
    np.testing.assert_allclose(found, degrees * (np.array(ANGLES) == f"{side}_{angle}"), atol=1e-6)


def test_lean_is_positive_forward_and_to_the_right_and_hinges_have_a_sign():
    for angle, axis in (("trunk_lean", [0, 0, -1]), ("trunk_side_lean", [1, 0, 0])):
        joints = Rotation.from_rotvec(20 * np.array(axis), degrees=True).apply(standing())
        assert joint_angles_deg(joints, UP)[ANGLES.index(angle)] == pytest.approx(20)
    joints = standing()
    joints[SKELETON.index("left_ankle"), 0] += 30
    knee_deg = joint_angles_deg(joints, UP, np.tile([0, 0, -1], (4, 1)))[0]
    assert knee_deg == pytest.approx(-4, abs=0.2)


@pytest.mark.parametrize(
    ("start", "cycles", "swing_deg", "expected"),
    [(0, 5, 90, 5), (0, 4.5, 90, 4), (0.5, 4.5, 90, 5), (0, 5, 10, None), (0, 1, 90, None)],
)
def test_each_straightening_is_a_repetition(start, cycles, swing_deg, expected):
    time_s = np.linspace(0, 2 * cycles, 400)
    angle_deg = swing_deg * np.sin(np.pi * (start + time_s / 2)) ** 2 + 2 * np.sin(31 * time_s)
    summary = summarise_angle(time_s, angle_deg, np.full(400, 8))
    assert summary["repetitions"] == expected
    assert summary["period_s"] == (expected and pytest.approx(2, abs=0.06))


def test_repetitions_on_both_sides_of_a_gap_count():
    angle_deg = np.array([0, 90, 0, np.nan, 0, 90, 0])
    summary = summarise_angle(np.arange(7.0), angle_deg, np.full(7, 8))
    assert (summary["repetitions"], summary["period_s"]) == (2, None)


@pytest.mark.parametrize("change", ["none", "passer-by", "dimming", "creep", "zoom", "cut"])
def test_only_the_cameras_own_moves_count(change):
    background, wide = Background(), acting.scenery(400)
    for look in range(24):
        image = wide[:, look // 4 * (change == "creep") + 200 * (change == "cut" and look > 9) :][
            :, :160
        ].copy()
        if change == "passer-by":
            image[30:90, 4 * look : 4 * look + 30] = wide[:60, -30:]
        elif change == "dimming":
            image = (image * (1 - look / 100)).astype(np.uint8)
        elif change == "zoom":
            matrix = cv2.getRotationMatrix2D((80, 60), 0, 1 + look / 300)
            image = cv2.warpAffine(image, matrix, (160, 120))
        background.look(image, np.zeros((0, 4)), look / 4)
    moved = first_move_s(np.array(background.drifts)) is not None
    assert moved == (change in ("creep", "zoom", "cut"))
