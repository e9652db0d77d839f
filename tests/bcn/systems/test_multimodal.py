import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from bcn.cli.main import main
from bcn.data.systems.modalities import planted_pair
from bcn.systems.multimodal import scores
from bcn.systems.multimodal.config import PRESETS
from bcn.systems.multimodal.explanation import explain, support
from bcn.systems.multimodal.model import MultimodalModel, label_loss


def test_command_finds_the_planted_pair(tmp_path, capsys):
    options = ["--steps=250", "--learning-rate=0.006", "--set=recipe.validations=1"]
    assert main(["multimodal", "--out", str(tmp_path), "--sample=3205", *options]) == 0
    with (tmp_path / "global.csv").open() as file:
        rows = {row["feature"]: row for row in csv.DictReader(file) if row["quantity"] == "support"}
    pair = rows.pop("c+a")
    assert float(pair["low_95"]) > 2 * max(float(row["high_95"]) for row in rows.values())
    assert "Sample 3205: labelled" in capsys.readouterr().out
    assert (tmp_path / "local-5.png").exists()
    for option, message in (("--sample=7", "They start: 3200"), ("--only-class=9", "0, 1, 2")):
        assert main(["multimodal", "--model", str(tmp_path), option]) == 2
        assert message in capsys.readouterr().err

    planted = planted_pair()
    new = planted.test[np.flatnonzero(planted.test.labels > 0)]  # the first class is absent
    mixed = new.join([new, planted.train[np.flatnonzero(planted.train.labels > 0)]])
    np.savez(tmp_path / "new.npz", **mixed.inputs, label=mixed.labels)
    assert main(["multimodal", "--model", str(tmp_path), f"--data={tmp_path / 'new.npz'}"]) == 0
    metrics = json.loads((tmp_path / "on-new" / "metrics.json").read_text())
    assert metrics["test_samples"] == len(new)
    assert metrics["scores"]["accuracy"] > 0.9


def test_a_run_stored_by_a_release_scores_and_explains_as_it_did(tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "format-1" / "multimodal"
    options = [f"--model={stored / 'run'}", f"--data={stored / 'own.npz'}", f"--out={tmp_path}"]
    assert main(["multimodal", *options]) == 0
    folders = tmp_path, stored / "run"
    now, then = (json.loads((folder / "metrics.json").read_text()) for folder in folders)
    assert now == then
    means = (np.loadtxt(f / "global.csv", delimiter=",", skiprows=1, usecols=3) for f in folders)
    np.testing.assert_allclose(*means, atol=1e-5)


@pytest.mark.parametrize(
    ("method", "shapes"),
    [("linear", [(3,), (2,), (4,)]), ("no-routing", [(3,), (2,)]), ("routing", [(5, 3), (2,)])],
)
def test_every_method_is_a_sum_over_features(method, shapes):
    rng = np.random.default_rng(0)
    config = replace(PRESETS["small"], method=method, width=4, dim=3)
    model = MultimodalModel(config, dict(zip("abc", shapes, strict=False)), "classes", 3)
    model.set_weights([rng.normal(0, 0.5, weight.shape) for weight in model.weights])
    outputs = model({f"input_{n}": rng.normal(size=(2, *s)) for n, s in enumerate(shapes)})
    bias = model.routing.bias.numpy() if method == "no-routing" else 0
    total = np.sum(outputs["contribution"], axis=1) + bias
    np.testing.assert_allclose(total, outputs["logits"], atol=1e-4)


def test_losses_by_kind():
    logits = np.float32([[0.5, -1, 2, 0, 1, 3, -2, 0.2]])
    pairs = special.log_softmax(logits.reshape(4, 2), axis=1)
    cases = [
        ("classes", [2], logits, special.log_softmax(logits)[0, 2]),
        ("sentiment", [-1.7], logits[:, :7], special.log_softmax(logits[:, :7])[0, 1]),
        ("pairs", [[1, 0, 0, 1]], logits, pairs[range(4), [1, 0, 0, 1]].mean()),
        ("emotions", [[1, 0]], logits[:, :2], special.log_expit([0.5, 1]).mean()),
    ]
    for kind, labels, values, expected in cases:
        assert float(label_loss(kind, np.array(labels), values)) == pytest.approx(-expected, 1e-5)


def test_sentiment_scores_drop_neutral_samples_and_use_raw_logits():
    logits = np.eye(7)[[6, 3, 0, 4]]
    logits[3, 0] = 0.5  # the likeliest class is +1, but the leaning is 1 - 1.5
    found = scores.score("sentiment", [], np.array([2.6, 0, -1, 1]), logits)
    assert found == pytest.approx({"accuracy_7": 3 / 4, "accuracy_2": 2 / 3, "f1_2": 2 / 3})


def test_scores_by_emotion():
    logits = np.array([[0, 1, 5, 2], [0, 1, 0, 2], [3, 1, 0, 2], [0, 1, 0, 2]])
    labels = np.array([[1, 0], [1, 1], [1, 1], [0, 1]])
    found = scores.score("pairs", ["not sad", "sad", "not glad", "glad"], labels, logits)
    expected = {
        "accuracy (sad)": 0.5,
        "f1 (sad)": 0.75 * 2 / 3,
        "accuracy (glad)": 1,
        "f1 (glad)": 1,
    }
    assert found == pytest.approx(expected)
    margins = logits[:, 1::2] - logits[:, ::2]
    assert scores.score("emotions", ["sad", "glad"], labels, margins) == found


def test_support_ignores_what_all_classes_share():
    contributions = np.array([[[9.0, 9, 9], [0, 2, -2], [1, 0, 0]]])
    found = support("classes", contributions.sum(axis=1), contributions)
    np.testing.assert_allclose(found, [[0, 3, -0.5]])


def test_intervals_and_ties():
    rng = np.random.default_rng(0)
    coupling = np.stack([rng.dirichlet([3, 1], 200), np.full((200, 2), 0.5)], axis=1)
    outputs = {"coupling": coupling, "presence": rng.random((200, 2)), "contribution": coupling}
    found = explain("classes", "ab", "xy", outputs | {"logits": coupling.sum(axis=1)})
    weights, estimate = outputs["presence"][:, 0] * coupling[:, 0, 1], found.estimates["weight"]
    interval = estimate.mean[0, 1] + np.array([-1, 1]) * estimate.margin[0, 1]
    expected = stats.norm.interval(0.95, weights.mean(), stats.sem(weights))
    np.testing.assert_allclose(interval, expected, atol=1e-5)
    assert found.tied.tolist() == [[True, False], [False, False]]
