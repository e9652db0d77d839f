import numpy as np
import pytest

from bcn.body import crop
from bcn.body.geometry import bone_lengths
from bcn.body.skeleton import SKELETON
from bcn.data.motion import rig
from bcn.data.motion.activities import perform
from bcn.data.render import looks, scenery
from bcn.data.render.raster import z_buffer
from bcn.data.render.renderer import Renderer
from bcn.data.render.staging import Staged
from bcn.data.render.wild import random_shot
from bcn.data.viewpoints import camera_rotation

ACTIVITIES = ("Walking", "Posing", "Sitting", "Greeting")


def poses(rng):
    return np.concatenate([perform(name, rng.random(1), rng) for name in ACTIVITIES])


def plain_scene(size_px, heading_deg=(0, 70, 140, 250)):
    rng = np.random.default_rng(0)
    scene = looks.random_people(rng, 4)
    scene |= looks.random_outfits(rng, scene) | looks.random_lights(rng, 4)
    to_camera = camera_rotation(np.array(heading_deg), np.zeros(1), np.zeros(1))
    staged = Staged.of(poses(rng), scene, to_camera, np.tile([0.4, 0, 4], (4, 1)))
    geometry, labels = staged.seen_through(crop.window_around(crop.box_around(staged.rays)))
    return scene | geometry | scenery.plain_scenery(4, size_px), labels


@pytest.fixture(scope="module")
def renderer():
    return Renderer(96)


def test_labels_lie_on_the_person(renderer):
    scene, labels = plain_scene(96)
    empty = renderer.render(scene | {"person": np.zeros(4)})
    drawn = (renderer.render(scene) != empty).any(axis=-1)
    x, y = np.moveaxis((96 * labels["pose_2d"]).astype(int), -1, 0)
    assert drawn[np.arange(4)[:, None], y, x].all()
    assert 0.08 < drawn.mean() < 0.4
    assert (empty == 128).all()


def test_another_resolution_draws_the_same_picture(renderer):
    large = renderer.render(plain_scene(96)[0]).reshape(4, 48, 2, 48, 2, 3).mean(axis=(2, 4))
    assert np.abs(Renderer(48).render(plain_scene(48)[0]) - large).mean() < 5


def test_a_seed_fixes_the_picture(renderer):
    def picture(seed):
        rng = np.random.default_rng(seed)
        return renderer.render(random_shot(poses(rng), [], 96, rng)[0])

    np.testing.assert_array_equal(picture(1), picture(1))
    assert (picture(1) != picture(2)).mean() > 0.5


def test_the_z_buffer_keeps_each_pixel_s_nearest_point():
    rng = np.random.default_rng(0)
    points = rng.uniform([[-1], [-1], [4]], [[7], [7], [4.03]], (900, 3, 2)).astype("float32")
    shown = rng.random((900, 2)) < 0.8
    seen, index, _ = map(np.asarray, z_buffer(points, shown, np.full(2, 4, "float32"), 6))
    assert seen.all()
    for image, y, x in np.ndindex(2, 6, 6):
        here = shown[:, image] & (np.floor(points[:, :2, image]) == (x, y)).all(axis=1)
        assert here[index[image, y, x]]
        assert points[index[image, y, x], 2, image] <= points[here, 2, image].min() + 1e-5


def test_bodies_are_human_and_face_the_camera_the_right_way_round():
    _, labels = plain_scene(32, heading_deg=(0, 0, 0, 0))
    pose_mm = labels["pose_camera_mm"]
    assert (pose_mm[:, SKELETON.index("left_hip"), 0] > 80).all()
    assert (pose_mm[:, SKELETON.index("head"), 1] < -500).all()
    lengths = dict(zip(SKELETON.joints[1:], bone_lengths(pose_mm).T, strict=True))
    for joint, low_mm, high_mm in (("knee", 370, 510), ("ankle", 340, 480), ("wrist", 200, 300)):
        assert ((low_mm < lengths[f"left_{joint}"]) & (lengths[f"left_{joint}"] < high_mm)).all()
        np.testing.assert_allclose(lengths[f"left_{joint}"], lengths[f"right_{joint}"], atol=0.5)


def test_a_mirrored_pose_has_mirrored_joints():
    rng = np.random.default_rng(0)
    people, pose = looks.random_people(rng, 4), poses(rng)
    plain, mirrored = (
        Staged.of(each, people, np.eye(3), np.zeros((4, 3))).joints_m
        for each in (pose, rig.mirror(pose))
    )
    np.testing.assert_allclose(mirrored, plain[:, SKELETON.mirror] * [-1, 1, 1], atol=1e-3)
