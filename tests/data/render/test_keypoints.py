import numpy as np

from bcn.body.skeleton import KEYPOINTS
from bcn.data.motion.athletics import sample_athletic_poses
from bcn.data.render.body import load_body


def test_surface_keypoints_stay_on_their_bones_in_athletic_poses():
    rng, body = np.random.default_rng(0), load_body()
    builds = rng.uniform(0, 0.5, (200, 5))
    bones, joints_m = body.pose(sample_athletic_poses(rng, 200), builds)
    points_m = np.hstack([joints_m, body.locate_surface_keypoints(bones, builds)])

    def measure_distances_m(first, second):
        offsets_m = points_m[:, KEYPOINTS.indices(first)] - points_m[:, KEYPOINTS.indices(second)]
        return np.linalg.norm(offsets_m, axis=-1)

    # An adult's foot is about 25 cm long, and the heel is about 7 cm from the ankle's centre.
    np.testing.assert_allclose(measure_distances_m("heel", "big_toe"), 0.245, atol=0.04)
    np.testing.assert_allclose(measure_distances_m("heel", "ankle"), 0.07, atol=0.025)
    np.testing.assert_allclose(measure_distances_m("left_eye", "right_eye"), 0.063, atol=0.012)
    is_own_side = measure_distances_m("left_ear", "left_eye") < measure_distances_m(
        "left_ear", "right_eye"
    )
    assert is_own_side.all()
