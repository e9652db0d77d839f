import numpy as np

from bcn.body.skeleton import JOINT_COUNT
from benchmarks.footage import Evidence


def evidence_of(people, rng):
    """Each person errs by a factor of their own, which their spreads do not show."""
    evidence = Evidence.__new__(Evidence)
    evidence.joints, evidence.people = list(range(1, JOINT_COUNT)), np.arange(people).repeat(30)
    evidence.spreads = rng.uniform(20, 60, (len(evidence.people), JOINT_COUNT))
    misses = np.linalg.norm(rng.normal(size=(*evidence.spreads.shape, 3)), axis=-1)
    evidence.errors = rng.lognormal(0, 0.25, people)[evidence.people, None] * evidence.spreads
    evidence.errors *= misses
    return evidence


def test_radii_from_four_people_cover_nine_joints_in_ten_of_nearly_every_new_person():
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(300):
        evidence = evidence_of(5, rng)
        is_new = evidence.people == 0
        radii = evidence.calibrate(~is_new).radii_mm(evidence.spreads[is_new])
        is_covered.append((evidence.errors[is_new] <= radii)[:, 1:].mean() >= 0.9)
    assert 0.9 < np.mean(is_covered) < 0.99
