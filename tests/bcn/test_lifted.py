from dataclasses import replace

import cv2
import keras
import numpy as np
import pytest

from bcn.models import LiftedNetwork, trained_part
from tests.bcn import toys


def lifted(**changes):
    keras.utils.set_random_seed(0)
    network = LiftedNetwork(replace(toys.LIFTED, **changes))
    toys.fill_backbone(network)
    return network


@pytest.fixture(scope="module")
def network():
    return lifted()


def total_loss(network, batch):
    network(batch)
    return float(sum(network.losses))


def test_masked_labels_and_empty_scenes_change_no_loss(network):
    ones = np.ones((4, 17), "float32")
    batch = toys.random_batch(28) | {
        "weight_2d": ones.copy(),
        "has_3d": ones.copy(),
        "in_view": ones,
    }
    batch["person"][0] = batch["has_3d"][1] = batch["weight_2d"][2, 5] = batch["has_3d"][2, 5] = 0
    before = total_loss(network, batch)
    batch["pose_3d_mm"][:2] *= 2
    batch["pose_3d_mm"][2, 5] = 900
    batch["pose_2d"][0] = batch["pose_2d"][2, 5] = 0.1
    assert total_loss(network, batch) == pytest.approx(before)
    batch["pose_2d"][1, 5] += 0.2
    assert total_loss(network, batch) != pytest.approx(before)


def test_the_order_of_the_patches_makes_no_difference(network):
    batch = toys.random_batch(28)
    patches = np.random.default_rng(0).permuted(
        np.tile(np.arange(16, dtype="int32"), (4, 1)), axis=1
    )
    expected = total_loss(network, batch)
    assert total_loss(network, batch | {"patches": patches}) == pytest.approx(expected, rel=1e-4)
    assert total_loss(network, batch | {"patches": patches[:, :8]}) != pytest.approx(expected)


def test_a_joint_is_read_at_the_higher_of_two_peaks():
    network = lifted(image_px=98)
    centres, weights = network.patch_centres[None], np.full((1, 1, 196), 1e-9, "float32")
    weights[0, 0, [30, 165]] = 0.4, 0.6
    position = np.asarray(network._at_peak(np.log(weights), centres, 14)) @ centres
    np.testing.assert_allclose(position[0, 0], centres[0, 165], atol=1e-3)


def test_the_lifter_ignores_the_crop_and_what_is_out_of_view(network):
    def lift(observed):
        return np.asarray(network.lifter.decode(network.lifter.encode(observed))["pose_3d_mm"])

    observed = np.random.default_rng(0).random((3, 17, 5), "float32")
    observed[..., 4] = np.arange(17) > 3
    other = observed.copy()
    other[..., :3] = 1.5 * other[..., :3] + 0.2
    other[..., 3] += np.log(1.5)
    other[:, :4, :4] = 0.9
    np.testing.assert_allclose(lift(other), lift(observed), atol=0.5)


def test_only_the_parts_that_are_named_learn():
    def learning(*parts):
        return {"/".join(w.path.split("/")[1:3]) for w in lifted(learns=parts).trainable_weights}

    assert learning("capsules") == {"joint_capsules/votes", "joint_capsules/scores"}
    assert learning("backbone") == {"backbone/block_1"}


def test_the_trained_part_restores_the_network(tmp_path, monkeypatch):
    monkeypatch.setattr(LiftedNetwork, "load_backbone", toys.fill_backbone)
    trained, rng = lifted(), np.random.default_rng(1)
    for weight in trained.trainable_weights:
        weight.assign_add(rng.normal(0, 0.01, weight.shape).astype("float32"))
    trained_part.save(trained, lifted(), tmp_path / "part.npz")
    trained_part.load(restored := LiftedNetwork(toys.LIFTED), tmp_path / "part.npz")
    for weight, expected in zip(restored.weights, trained.weights, strict=True):
        np.testing.assert_allclose(weight.numpy(), expected.numpy(), atol=5e-4)
    assert not [name for name in np.load(tmp_path / "part.npz") if "backbone/block_0" in name]


@pytest.fixture(scope="module")
def keypoint_network():
    return lifted(keypoint_count=27, predicts_occlusion=True)


def test_keypoint_network_keeps_the_17_joint_outputs(keypoint_network):
    images = toys.random_batch(28)["images"]
    outputs = keypoint_network.sample(images, 3, keypoint_network.draw_masks(3, 0))
    assert outputs["draws_3d_mm"].shape == (3, 4, 17, 3)
    for name in ("pose_3d_mm", "pose_2d", "in_view", "unoccluded", "covariance_mm2"):
        assert outputs[f"keypoint_{name}"].shape[:2] == (4, 27)
        np.testing.assert_array_equal(outputs[name], outputs[f"keypoint_{name}"][:, :17])


def test_keypoint_network_masks_keypoints_that_labels_lack(keypoint_network):
    batch = toys.random_batch(28)
    mask = np.tile(np.arange(27) < 17, (4, 1)).astype("float32")
    padded = batch | dict.fromkeys(("weight_2d", "has_3d", "knows_view"), mask)
    for name in ("pose_2d", "pose_3d_mm"):
        padded[name] = np.pad(batch[name], [(0, 0), (0, 10), (0, 0)], constant_values=0.5)
    expected = total_loss(keypoint_network, padded)
    assert total_loss(keypoint_network, batch) == pytest.approx(expected, rel=1e-5)


def test_network_reads_another_crop_size_with_resized_positions(network):
    larger = lifted(image_px=42)
    for source, target in zip(network.weights, larger.weights, strict=True):
        value = source.numpy()
        if source.name == "positions":
            class_token, table = np.split(value, [len(value) - 16])
            resized = cv2.resize(table.reshape(4, 4, -1), (6, 6), interpolation=cv2.INTER_CUBIC)
            value = np.vstack([class_token, resized.reshape(36, -1)])
        target.assign(value)
    images = toys.random_batch(42)["images"]
    np.testing.assert_allclose(network(images)["pose_2d"], larger(images)["pose_2d"], atol=1e-4)
