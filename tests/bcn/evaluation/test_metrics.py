import numpy as np
import pytest
import scipy.spatial
from scipy.spatial.transform import Rotation

from bcn.evaluation import metrics, uncertainty
from bcn.prediction import calibration
from bcn.prediction.distribution import gaussian_radius


def horn_alignment(pose, target):
    """Horn's quaternion method, which shares no step with the SVD route."""
    a, b = pose - pose.mean(axis=0), target - target.mean(axis=0)
    s = a.T @ b
    twist = np.array([s[1, 2] - s[2, 1], s[2, 0] - s[0, 2], s[0, 1] - s[1, 0]])
    matrix = np.block([[s + s.T - np.trace(s) * np.eye(3), twist[:, None]], [twist, np.trace(s)]])
    turned = Rotation.from_quat(np.linalg.eigh(matrix)[1][:, -1]).apply(a)
    return turned * np.sum(turned * b) / np.sum(a * a) + target.mean(axis=0)


@pytest.mark.parametrize("seed", range(10))
def test_errors_agree_with_independent_implementations(seed):
    poses, targets = np.random.default_rng(seed).normal(0, 300, (2, 6, 14 + seed % 2 * 3, 3))
    for row, (pose, target) in enumerate(zip(poses, targets, strict=True)):

        def distance(a, b):
            return np.mean(np.diag(scipy.spatial.distance.cdist(a, b)))

        assert metrics.mpjpe(poses, targets)[row] == pytest.approx(distance(pose, target))
        expected = distance(horn_alignment(pose, target), target)
        assert metrics.pa_mpjpe(poses, targets)[row] == pytest.approx(expected)
        unit_target, fitted, _ = scipy.spatial.procrustes(target, pose)
        expected = distance(unit_target, fitted) * np.linalg.norm(target - target.mean(axis=0))
        assert metrics.pa_mpjpe(poses, targets, reflection=True)[row] == pytest.approx(expected)


def test_only_reflection_forgives_a_mirrored_pose():
    pose = np.random.default_rng(0).normal(0, 300, (1, 17, 3))
    assert metrics.pa_mpjpe(pose * [1, 1, -1], pose, reflection=True) < 1e-6
    assert metrics.pa_mpjpe(pose * [1, 1, -1], pose) > 100


def test_the_conformal_bound_has_its_finite_sample_rank():
    errors = np.column_stack([np.arange(1.0, 30), np.full(29, np.nan)])
    assert calibration.calibrate(errors, np.full((29, 2), 2.0), floors=[0]).factors == [13.5, 13.5]


def test_a_floor_is_chosen_only_for_a_spread_that_says_nothing():
    rng = np.random.default_rng(0)
    spreads, noise = rng.uniform(1, 20, (500, 4)), rng.chisquare(3, (500, 4)) ** 0.5
    assert max(calibration.calibrate(spreads * noise, spreads).floors_mm) == 0
    assert min(calibration.calibrate(10 * noise, spreads).floors_mm) > 30


def test_nobody_calibrates_their_own_radius():
    people = np.repeat(["a", "b"], 30)
    errors = np.where(people == "a", 1.0, 100.0)[:, None]
    radii = calibration.held_out_radii(errors, np.ones_like(errors), people)
    assert (radii[0, 0], radii[-1, 0]) == pytest.approx((100, 1))


@pytest.mark.parametrize("overconfidence", [1, 5])
def test_calibration_repairs_a_gaussian_of_the_wrong_size(overconfidence):
    rng = np.random.default_rng(0)
    deviations = rng.uniform(10, 80, (900, 17, 1))
    covariance = np.square(deviations / overconfidence)[..., None] * np.eye(3)
    residuals = rng.normal(0, deviations, (900, 17, 3))
    results = uncertainty.assess(residuals, covariance, np.arange(900) % 2)
    raw, calibrated, constant = results.values()
    assert raw["coverage_90"] == pytest.approx(0.9 if overconfidence == 1 else 0.03, abs=0.02)
    for level in (50, 90, 95):
        assert calibrated[f"coverage_{level}"] == pytest.approx(level / 100, abs=0.02)
    entropy = np.mean(1.5 * np.log(2 * np.pi * np.e * deviations**2))
    assert calibrated["negative_log_likelihood"] == pytest.approx(entropy, abs=0.1)
    assert calibrated["quantile_calibration_error"] < 0.03
    assert (raw["quantile_calibration_error"] > 0.3) == (overconfidence > 1)
    assert calibrated["equal_coverage_radius_mm"] < constant["equal_coverage_radius_mm"]
    assert calibrated["sparsification_mm"][10] < 0.7 * constant["sparsification_mm"][10]


def test_one_subject_gives_no_calibrated_coverage():
    residuals = np.random.default_rng(0).normal(size=(50, 17, 3))
    covariance = np.abs(residuals)[..., None] * np.eye(3)
    assert list(uncertainty.assess(residuals, covariance, np.zeros(50))) == ["raw"]


def test_the_stated_gaussian_radius():
    assert gaussian_radius(0.9) == pytest.approx(calibration.RADIUS_PER_DEVIATION, abs=1e-4)
