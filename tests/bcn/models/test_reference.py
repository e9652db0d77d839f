"""The full-size network against numbers that the authors' own graph computed."""

import csv
from pathlib import Path

import keras
import numpy as np
import pytest

from bcn.body.geometry import to_body_axes
from bcn.body.skeleton import JOINTS_17_OF_32
from bcn.config import PaperConfig
from bcn.models import PaperNetwork, heatmaps
from bcn.models.authors import assign_authors_weights, authors_variables
from tests.layers.contract import as_numpy

REFERENCE = Path(__file__).parents[1] / "reference"
EXPECTED = dict(np.load(REFERENCE / "expected.npz"))
WEIGHTS = {
    r["name"]: r for r in csv.DictReader((REFERENCE / "weights.csv").read_text().splitlines())
}


def reference_weight(name):
    row = WEIGHTS[name]
    shape = [int(side) for side in row["shape"].split("x")]
    values = np.random.RandomState(int(row["seed"])).uniform(-1, 1, shape)
    return (values * float(row["scale"])).astype("float32")


@pytest.fixture(scope="module")
def network():
    config = PaperConfig(share_routing=True, augment=False, capsule_dropout=0, head_dropout=0)
    network = PaperNetwork(config)
    assign_authors_weights(network, reference_weight)
    return network


def outputs_and_gradients(network, batch, training):
    if keras.backend.backend() == "jax":
        import jax

        def total(weights):
            fixed = [variable.value for variable in network.non_trainable_variables]
            outputs, _, losses = network.stateless_call(
                weights, fixed, batch, training=training, return_losses=True
            )
            return sum(losses), outputs

        weights = [variable.value for variable in network.trainable_variables]
        (loss, outputs), gradients = jax.jit(jax.value_and_grad(total, has_aux=True))(weights)
    else:
        import tensorflow as tf

        with tf.GradientTape() as tape:
            outputs = network(batch, training=training)
            loss = sum(network.losses)
        gradients = tape.gradient(loss, network.trainable_variables)
    paths = [variable.path for variable in network.trainable_variables]
    return outputs, float(loss), dict(zip(paths, map(np.asarray, gradients), strict=True))


def batch_of(rows):
    return {
        "images": EXPECTED["images"][rows],
        "pose_3d_mm": 1000 * EXPECTED["target_3d"][rows],
        "pose_2d": EXPECTED["target_2d"][rows],
    }


def test_has_the_authors_number_of_weights(network):
    assert sum(np.prod(weight.shape) for weight in network.trainable_weights) == 153_230_585
    assert set(authors_variables(network)) == set(WEIGHTS)


@pytest.mark.parametrize(
    ("mode", "rows", "case"),
    [("single", [0], 0), ("single", [1], 1), ("single", [2], 2), ("batch", [0, 1, 2], 0)],
)
def test_matches_the_authors_graph(network, mode, rows, case):
    outputs, total, gradients = outputs_and_gradients(network, batch_of(rows), mode == "batch")
    [maps] = as_numpy(heatmaps.enlarge(network.heatmaps(outputs["capsules"])))
    outputs = {name: np.asarray(value) for name, value in outputs.items()}
    per_image = {
        "pose_3d": outputs["pose_3d_mm"] / 1000,
        "pose_2d": outputs["pose_2d"],
        "capsule_lengths": np.linalg.norm(outputs["capsules"], axis=-1),
        "couplings": outputs["couplings"][:, ::8],
        "heatmap_samples": maps[:, 3::14, 3::14],
    }
    for name, value in per_image.items():
        np.testing.assert_allclose(value, EXPECTED[f"{mode}/{name}"][rows], atol=1e-4, rtol=0)

    tasks = ("pose_3d", "pose_2d", "heatmaps")
    prior = float(network.inverse_graphics.inversion_error())
    losses = [*(outputs[f"loss_{task}"] for task in tasks), prior]
    np.testing.assert_allclose(losses, EXPECTED[f"{mode}/losses"][case], atol=1e-4, rtol=0)
    assert total == pytest.approx(EXPECTED[f"{mode}/total_loss"][case], abs=1e-4)

    variables = authors_variables(network)
    norms = [
        np.linalg.norm([np.linalg.norm(gradients[v.path]) for v in variables[n]]) for n in WEIGHTS
    ]
    np.testing.assert_allclose(norms, EXPECTED[f"{mode}/gradient_norms"][case], rtol=1e-3)
    slopes = [gradients[f"{task}/log_variance"] for task in (*tasks, "prior")]
    np.testing.assert_allclose(slopes, EXPECTED[f"{mode}/log_variance_gradients"][case], rtol=1e-3)


def test_a_prediction_never_depends_on_its_batch(network):
    [together] = as_numpy(network(EXPECTED["images"])["pose_3d_mm"])
    np.testing.assert_allclose(together / 1000, EXPECTED["single/pose_3d"], atol=1e-4, rtol=0)


def test_masks_are_the_authors():
    columns, rows = as_numpy(heatmaps.mask_edges(EXPECTED["target_2d"], 256, 5))
    masks = np.einsum("njy,njx->nyxj", rows, columns)
    np.testing.assert_array_equal(masks, EXPECTED["target_heatmaps"])


def test_body_frame_is_the_authors():
    body_mm = to_body_axes(EXPECTED["heading/world_32"][:, JOINTS_17_OF_32])
    np.testing.assert_allclose(body_mm, EXPECTED["heading/target_17"], atol=0.01, rtol=0)
