import colorsys
from dataclasses import replace

import keras
import numpy as np
import pytest

from bcn.body.geometry import to_body_axes
from bcn.config import preset
from bcn.models import LiftedNetwork, ModernNetwork, PaperNetwork, heatmaps
from bcn.models.augmentation import mirror, recolour
from bcn.models.modern import pack_features, unpack_features
from tests.bcn import toys
from tests.layers.contract import as_numpy


def modern(config=toys.MODERN, kind=ModernNetwork):
    keras.utils.set_random_seed(0)
    toys.fill_backbone(network := kind(config))
    return network


NETWORKS = {
    "paper": lambda: PaperNetwork(toys.PAPER),
    "attention": lambda: PaperNetwork(replace(toys.PAPER, routing="attention")),
    "modern": lambda: modern(replace(toys.MODERN, lora_rank=2)),
    "lifted": lambda: modern(toys.LIFTED, LiftedNetwork),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_plain_fit_trains_it_and_it_reloads(name, tmp_path):
    keras.utils.set_random_seed(0)
    network = NETWORKS[name]()
    batch = toys.random_batch(network.config.image_px)
    frozen = as_numpy(network.non_trainable_weights)
    before = as_numpy(network.trainable_weights)
    compiled = name == "paper" or keras.backend.backend() == "jax"  # eager JAX is slow
    network.compile(keras.optimizers.Adam(0.01), jit_compile=compiled)
    losses = network.fit(batch, epochs=12, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    for weight, old in zip(network.trainable_weights, before, strict=True):
        assert (weight.numpy() != old).any(), weight.path
    np.testing.assert_equal(as_numpy(network.non_trainable_weights), frozen)

    network.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    np.testing.assert_equal(as_numpy(loaded(batch["images"])), as_numpy(network(batch["images"])))


def test_variants_differ_as_the_paper_says():
    def traits(variant):
        network = PaperNetwork(toys.PAPER.as_variant(variant))
        return [layer.rate for layer in network.dropouts], "prior" in network.log_variances()

    assert traits("I") == ([0.3, 0, 0], False)
    assert traits("II") == ([0.3, 0, 0], True)
    assert traits("III") == ([0.3, 0.15, 0.15], True)


def test_the_paper_preset_has_the_authors_recipe():
    recipe = preset("paper").recipe
    assert recipe.total_samples(312_188) == pytest.approx(15.6e6, rel=1e-3)
    assert (recipe.batch_size, recipe.rate_at(0), recipe.rate_at(1)) == (20, 1e-5, 1e-5)


@pytest.mark.parametrize("name", ["paper", "modern", "lifted"])
def test_draws_equal_separate_passes_and_ignore_the_batch(name):
    network = NETWORKS[name]()
    images, masks = toys.random_batch(network.config.image_px)["images"], network.draw_masks(3, 7)
    [draws] = as_numpy(network.sample(images, 3, masks)["draws_3d_mm"])
    code = network.encode({"images": images[2:3].astype("float32") / 255})
    for draw in range(3):
        alone = network.decode(code, masks=[mask[draw : draw + 1] for mask in masks])
        np.testing.assert_allclose(draws[draw, 2:3], alone["pose_3d_mm"], rtol=1e-3, atol=1e-5)
    assert (draws[0] != draws[1]).any()


@pytest.mark.parametrize("seed", range(3))
def test_heatmap_loss_equals_the_error_of_enlarged_maps(seed):
    rng = np.random.default_rng(seed)
    maps = rng.random((2, 8, 8, 17), "float32")
    pose_2d = rng.uniform(-0.2, 1.2, (2, 17, 2)).astype("float32")
    masks = np.zeros((2, 32, 32, 17))
    for (sample, joint), _ in np.ndenumerate(pose_2d[..., 0]):
        x, y = np.floor(32 * pose_2d[sample, joint]).astype(int)
        masks[sample, max(y - 2, 0) : max(y + 3, 0), max(x - 2, 0) : max(x + 3, 0), joint] = 1
    loss, enlarged = as_numpy([heatmaps.heatmap_loss(maps, pose_2d, 2), heatmaps.enlarge(maps)])
    assert loss == pytest.approx(np.square(enlarged - masks).mean(), rel=1e-5)


@pytest.mark.parametrize("turns", [-0.4, 0.0, 0.17])
def test_recolouring_matches_colorsys(turns):
    images = np.random.default_rng(0).integers(4, size=(1, 8, 8, 3)).astype("float32") / 3
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in images.reshape(-1, 3).tolist()]
    turned = np.array([colorsys.hsv_to_rgb((h + turns) % 1, s, v) for h, s, v in hsv])
    expected = (turned - turned.mean(axis=0)) * 1.3 + turned.mean(axis=0)
    np.testing.assert_allclose(
        np.reshape(recolour(images, turns, 1.3), (-1, 3)), expected, atol=1e-5
    )


def test_mirrored_body_labels_are_those_of_the_mirrored_scene():
    batch, chosen, up = toys.random_batch(4), np.array([True, False, True, True]), (0, -1, 0.2)
    in_camera = mirror(batch, chosen, "camera")
    in_body = mirror(batch | {"pose_3d_mm": to_body_axes(batch["pose_3d_mm"], up)}, chosen, "body")
    expected = to_body_axes(np.asarray(in_camera["pose_3d_mm"]), up)
    np.testing.assert_allclose(in_body["pose_3d_mm"], expected, atol=1e-2)
    np.testing.assert_array_equal(in_body["images"][0], batch["images"][0, :, ::-1])
    np.testing.assert_array_equal(in_body["images"][1], batch["images"][1])
    assert float(in_body["pose_2d"][0, 1, 0]) == pytest.approx(1 - batch["pose_2d"][0, 4, 0])


def test_cached_features_give_the_same_pose_as_images():
    network, images = modern(), toys.random_batch(28)["images"]
    features = network.backbone(images.astype("float32") / 255)
    np.testing.assert_allclose(unpack_features(pack_features(features)), features, atol=0.08)
    cached = np.asarray(network({"features": pack_features(features)})["pose_3d_mm"])
    direct = np.asarray(network(images)["pose_3d_mm"])
    assert np.abs(cached - direct).mean() < 0.02 * np.abs(direct).mean()


def test_an_empty_scene_teaches_only_that_nobody_is_there():
    network, batch = modern(), toys.random_batch(28) | {"person": np.array([1, 1, 1, 0], "float32")}

    def total_loss():
        network(batch)
        return float(sum(network.losses))

    before = total_loss()
    batch["pose_3d_mm"][3] += 500
    batch["pose_2d"][3] = 0.5
    assert total_loss() == pytest.approx(before)
    network.final.bias.assign(np.full(network.final.units, 1000.0))
    assert np.isfinite(total_loss())
