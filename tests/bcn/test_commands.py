"""The pose commands, end to end, on one tiny run."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import tensorflow as tf

import bcn
from bcn.cli.main import COMMANDS, main
from bcn.config import preset
from bcn.export.engines import open_export
from bcn.export.outputs import frozen_function
from bcn.media.images import read_image
from bcn.models.authors import authors_variables
from bcn.reports.reproduce import check_replaceable
from bcn.trained import TrainedModel
from bcn.training import import_checkpoint
from benchmarks.install import save_photo
from tests.bcn import toys

LOAD_ALONE = """
import sys, numpy as np, tensorflow as tf
model, images = tf.saved_model.load("saved_model"), tf.constant(np.load("images.npy"))
assert not {"bcn", "layers"} & set(sys.modules)
def sample(seed):
    return model.signatures["sample"](images=images, samples=tf.constant(5), seed=tf.constant(seed))
np.savez(
    "out.npz",
    **model.signatures["serving_default"](images=images),
    wide=model.serving_default(tf.repeat(tf.repeat(images, 2, 1), 2, 2)[:, :, 4:-4])["pose_2d_px"],
    draws=[sample(seed)["pose_3d_mm"] for seed in (1, 1, 2)],
    radius=sample(1)["radius_mm"],
    joints=model.joints.numpy().astype("S"),
)
"""


def test_training_learns_and_fills_the_run_folder(tiny_run):
    metrics = json.loads((tiny_run / "metrics.json").read_text())
    assert metrics["dataset"] == "stick figures"
    assert metrics["pa_mpjpe_mm"] < metrics["mpjpe_mm"] < 0.8 * metrics["mean_pose_mpjpe_mm"]
    assert 0.8 < metrics["coverage_90"] < 1
    assert {"subjects", "cameras", "step", "joints", "axes", "alignment"} <= set(
        metrics["protocol"]
    )
    for name in ("predictions.png", "loss_curves.png", "uncertainty.png", "logs/history.csv"):
        assert (tiny_run / name).stat().st_size
    assert list(tiny_run.glob("logs/events.out.tfevents.*"))


def test_variant_iv_reuses_iii(tiny_run, tiny_command, monkeypatch, capsys):
    monkeypatch.chdir(tiny_run.parents[1])
    assert main(["train", *tiny_command, "--variant=IV"]) == 0
    output = capsys.readouterr().out
    assert f"{tiny_run.name} is already trained" in output
    assert "Variant IV" in output


def test_the_saved_model_needs_only_tensorflow(tiny_model, sticks, tmp_path):
    images = sticks.images([0, 200])
    images[:, :, :2] = images[:, :, -2:] = 0
    np.save(tmp_path / "images.npy", images)
    shutil.copytree(tiny_model.run.folder / "saved_model", tmp_path / "saved_model")
    subprocess.run([sys.executable, "-I", "-c", LOAD_ALONE], cwd=tmp_path, check=True)
    out, expected = np.load(tmp_path / "out.npz"), tiny_model.network(images)
    np.testing.assert_allclose(out["pose_3d_mm"], expected["pose_3d_mm"], atol=0.01)
    np.testing.assert_allclose(out["pose_2d_px"], 32 * expected["pose_2d"], atol=0.01)
    np.testing.assert_allclose(out["wide"], 2 * out["pose_2d_px"] - [4, 0], atol=0.01)
    first, again, other = out["draws"]
    assert first.shape == (5, 2, 17, 3)
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()
    assert (first[0] != first[1]).any()
    assert out["radius"].shape == (2, 17)
    assert out["joints"][0] == b"pelvis"


def test_the_keras_file_loads_in_a_fresh_process(tiny_run):
    code = "import sys, keras, bcn.models; print(keras.saving.load_model(sys.argv[1]).config)"
    assert "image_px=32" in toys.finish(toys.start_python("-c", code, tiny_run / "model.keras"))


@pytest.mark.parametrize(
    ("options", "name", "tolerance_mm"),
    [
        (["--format=onnx"], "model.onnx", 0.05),
        (["--format=litert"], "model.tflite", 0.05),
        (["--format=litert", "--int8"], "model-int8.tflite", 15),
    ],
)
def test_exports_agree_with_keras(
    tiny_model, sticks, tmp_path, options, name, tolerance_mm, capsys
):
    assert main(["export", str(tiny_model.run.folder), *options, f"--out={tmp_path}"]) == 0
    assert "mm from the Keras model" in capsys.readouterr().out
    images = sticks.images([0, 100, 200])
    expected = frozen_function(tiny_model.network, tiny_model.calibration)(images)
    exported = open_export(tmp_path / name)(images)
    for output in ("pose_3d_mm", "radius_mm"):
        assert np.abs(exported[output] - expected[output]).mean() < tolerance_mm


def test_evaluating_another_protocol_leaves_the_run_s_metrics(tiny_run, capsys):
    before = (tiny_run / "metrics.json").read_text()
    assert main(["evaluate", str(tiny_run), "--protocol=2"]) == 0
    output = capsys.readouterr().out
    assert "tested on S11" in output
    assert "recipe.steps=250" in output
    assert "Trained on stick figures" in output and "S7, S8." in output
    assert "stored radii cover" in output
    [path] = tiny_run.glob("evaluations/*protocol-2/metrics.json")
    assert json.loads(path.read_text())["coverage_90"] is None
    assert (tiny_run / "metrics.json").read_text() == before


def test_tables_train_only_what_is_missing(tiny_run, tiny_command, tmp_path, capsys):
    assert main(["tables", *tiny_command, f"--runs={tiny_run.parent}", f"--out={tmp_path}"]) == 0
    output = capsys.readouterr().out
    assert (output.count("Training "), output.count("already trained")) == (2, 1)
    assert "2 runs will take" in output.partition("Training ")[0]
    tables = [f"table{number}.{kind}" for number in range(2, 6) for kind in ("md", "csv", "tex")]
    expected = {*tables, "figure3.png", "figure4.png", "figure5.png"}
    assert {path.name for path in tmp_path.iterdir()} == expected
    average_mm = json.loads((tiny_run / "metrics.json").read_text())["mpjpe_mm"]
    assert f"| {average_mm:.2f} |" in (tmp_path / "table2.md").read_text()

    check_replaceable(tmp_path)
    for name in ("figure4.png", "table3.tex"):
        (tmp_path / name).write_text("the user's own")
        assert main(["tables", *tiny_command, f"--out={tmp_path}"]) == 2
        assert f"did not write {tmp_path / name}" in capsys.readouterr().err
        (tmp_path / name).unlink()


def test_data_with_no_test_subject_trains_and_reports_only_a_spread(tmp_path, capsys):
    dataset = toys.stick_figures(tmp_path / "data", ["S1"], [0])
    command = [
        "train",
        *toys.TINY,
        "--steps=2",
        f"--data={dataset.folder}",
        f"--out={tmp_path}/run",
    ]
    assert main(command) == 0
    assert "Nothing to evaluate" in capsys.readouterr().out
    outputs = (
        tf.saved_model.load(tmp_path / "run/saved_model").signatures["sample"].structured_outputs
    )
    assert "spread_mm" in outputs
    assert "radius_mm" not in outputs
    cv2.imwrite(str(tmp_path / "a.png"), dataset.images([0])[0])
    options = [f"--model={tmp_path}/run", "--box=3,3,26,26", f"--out={tmp_path}"]
    assert main(["predict", f"{tmp_path}/a.png", *options]) == 0
    assert "Poses found: 1. Images and frames: 1." in capsys.readouterr().out
    for name in ("poses.json", "poses.csv"):
        assert "radius" not in (tmp_path / name).read_text().replace(str(tmp_path), "")


def test_a_tensorflow_1_checkpoint_becomes_a_run(tiny_model, sticks, tmp_path, monkeypatch, capsys):
    small = replace(preset("paper"), network=tiny_model.config.network)
    monkeypatch.setattr(import_checkpoint, "preset", lambda *_: small)
    variables = authors_variables(tiny_model.network)
    arrays = {name: np.concatenate(parts, axis=-1) for name, parts in variables.items()}
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        for name, value in arrays.items():
            tf.compat.v1.Variable(value[None] if "Routing" in name else value, name=name)
        tf.compat.v1.Variable(0.9, name="beta1_power")
        session.run(tf.compat.v1.global_variables_initializer())
        prefix = tf.compat.v1.train.Saver().save(session, str(tmp_path / "model.ckpt"))
    assert main(["import-checkpoint", f"{prefix}.index", f"--out={tmp_path / 'run'}"]) == 0
    images = sticks.images([3])
    imported = TrainedModel.load(tmp_path / "run")
    expected = tiny_model.network(images)["pose_3d_mm"]
    np.testing.assert_array_equal(imported.network(images)["pose_3d_mm"], expected)

    assert main(["evaluate", str(tmp_path / "run"), f"--data={sticks.folder}", "--calibrate"]) == 0
    assert TrainedModel.load(tmp_path / "run").calibration == tiny_model.calibration

    next(tmp_path.glob("*.data-*")).write_bytes(b"cut short")
    assert main(["import-checkpoint", prefix, f"--out={tmp_path / 'other'}"]) == 2
    assert "damaged" in capsys.readouterr().err


def test_the_paper_s_network_is_given_the_people_of_a_whole_photo(tiny_model, tmp_path):
    save_photo(tmp_path / "photo.png")
    image = np.pad(read_image(tmp_path / "photo.png")[::3, ::3], [(0, 0), (150, 0), (0, 0)], "edge")
    predictor = bcn.Predictor(tiny_model.run.folder)
    scouted = bcn.Predictor().predict(image)
    for poses in (predictor.predict(image), predictor.predict([image] * 2, fps=30)[len(scouted) :]):
        assert [pose.person for pose in poses] == list(range(len(scouted)))
        centres_px = np.array([pose.pose_2d_px.mean(axis=0) for pose in poses])
        for other in scouted:
            assert np.linalg.norm(centres_px - other.pose_2d_px.mean(axis=0), axis=1).min() < 30
    assert not predictor.predict(image[:, :150])[0].person_found


def test_a_run_predicts_in_a_box_as_it_does_on_the_crop(tiny_model, sticks):
    [person] = sticks.images([7])
    image = np.zeros((50, 90, 3), np.uint8)
    image[10:42, 40:72] = person
    side_px = 32 / 1.2
    box = [56 - side_px / 4, 26 - side_px / 2, side_px / 2, side_px]
    [pose] = bcn.Predictor(tiny_model.run.folder).predict(image, box)
    expected = tiny_model.network(person[None])
    np.testing.assert_allclose(pose.pose_3d_mm, expected["pose_3d_mm"][0], atol=0.1)
    np.testing.assert_allclose(pose.pose_2d_px, 32 * expected["pose_2d"][0] + [40, 10], atol=0.01)
    deviations = np.sqrt(np.mean(pose.distribution().variance(), axis=-1))
    np.testing.assert_allclose(2.5 * deviations, pose.radius_mm, rtol=1e-3)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train --data nowhere", "does not exist"),
        ("train --data https://example.org/data", "https://example.org/data is a URL"),
        ("prepare s3://bucket/data --out o", "s3://bucket/data is a URL"),
        ("train --steps 0", "recipe.steps"),
        ("train --variant V", "invalid choice"),
        ("train --preset modern --variant I", "paper's network"),
        ("train --set variant=I", "option of its own"),
        ("train --set network.capsule_dim=7", "must divide"),
        ("evaluate nowhere", "is not a run"),
        ("predict nothing.jpg --out o", "does not exist"),
        ("import-checkpoint nothing --out o", "nothing.index"),
        ("render --motion . --out o", "no .bvh files"),
    ],
)
def test_a_mistake_gets_a_short_message_and_status_2(
    command, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(command.split()) == 2
    error = capsys.readouterr().err
    assert message in error
    assert len(error.splitlines()) <= 2


def test_help_imports_nothing_heavy():
    code = f"""
import contextlib, sys
from bcn.cli.main import main
for command in {list(COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
print("heavy:", sorted({{"tensorflow", "keras", "matplotlib", "scipy"}} & set(sys.modules)))
"""
    assert "heavy: []" in toys.finish(toys.start_python("-c", code))
