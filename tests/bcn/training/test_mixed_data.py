"""The lifted network from the command line: mixed labels, and fine-tuning."""

import json

import cv2
import numpy as np
import pytest

import bcn
from bcn.body.skeleton import SKELETON
from bcn.cli.main import main
from bcn.core.files import read_json
from bcn.models import LiftedNetwork
from bcn.reports.summary import summarise
from bcn.trained import TrainedModel
from tests.bcn import toys


def write_coco(folder, sticks, splits):
    """Stick figures with 2D labels for their limbs alone."""
    folder.mkdir()
    limbs = [j for j, name in enumerate(SKELETON.joints) if "_" in name]
    for split, indices in splits.items():
        images, people = [], []
        for index in indices:
            cv2.imwrite(str(folder / f"{index}.png"), sticks.images([index], 96)[0, ..., ::-1])
            images.append({"id": index, "file_name": f"{index}.png", "width": 96, "height": 96})
            points = np.column_stack([96 * sticks.labels["pose_2d"][index, limbs], [2] * 12])
            person = {"id": index, "image_id": index, "category_id": 1, "bbox": [8, 8, 80, 80]}
            people.append(person | {"keypoints": points.ravel().tolist()})
        category = {"id": 1, "name": "person", "keypoints": [SKELETON.joints[j] for j in limbs]}
        labels = {"images": images, "annotations": people, "categories": [category]}
        (folder / f"{split}.json").write_text(json.dumps(labels))
    return folder


@pytest.fixture(scope="module")
def mixed_run(sticks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    photos = write_coco(folder / "photos", sticks, {"train": range(40), "test": range(40, 50)})
    network = toys.flags(toys.LIFTED, *toys.PATCH_SETTINGS, "adapted_blocks", "lifter_blocks")
    options = ["--preset=modern", "--steps=150", "--batch-size=8", "--learning-rate=0.01", *network]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LiftedNetwork, "load_backbone", toys.fill_backbone)
        data = [f"--data={sticks.folder}", f"--data={photos}"]
        assert main(["train", *options, *data, f"--out={folder}/run"]) == 0
    return folder / "run"


def test_each_dataset_is_scored_by_the_labels_that_it_has(mixed_run, capsys):
    metrics = read_json(mixed_run / "metrics.json")
    [photos] = metrics["other_data"]
    assert metrics["mpjpe_mm"] < 400 and "stick figures" in metrics["calibration"]
    assert photos["mpjpe_mm"] is None and photos["pck"] > 0.15 and photos["oks"] > 0
    assert main(["evaluate", str(mixed_run), f"--data={mixed_run.parent}/photos"]) == 0
    assert f"PCK {photos['pck']:.3f}, OKS score {photos['oks']:.3f}" in capsys.readouterr().out


def test_the_paper_s_network_refuses_2d_labels(mixed_run, capsys):
    assert main(["train", f"--data={mixed_run.parent}/photos", f"--out={mixed_run}-2"]) == 2
    assert "no 3D labels. It suits only --init pretrained" in capsys.readouterr().err


def test_2d_labels_alone_cannot_train_from_the_start(mixed_run, capsys):
    options = ["--preset=modern", f"--data={mixed_run.parent}/photos", f"--out={mixed_run}-2"]
    assert main(["train", *options]) == 2
    assert "Add --init pretrained" in capsys.readouterr().err


def test_training_refuses_keypoints_that_no_dataset_labels(sticks, tmp_path, capsys):
    options = ["--preset=modern", "--set=network.keypoint_count=27", f"--data={sticks.folder}"]
    assert main(["train", *options, f"--out={tmp_path}"]) == 2
    assert "label only the 17 joints" in capsys.readouterr().err


def test_evaluating_replaces_no_results_but_its_own(mixed_run, tmp_path, capsys):
    (tmp_path / "metrics.json").write_text('{"accuracy": 1}')
    for out in (mixed_run, tmp_path):
        before = (out / "metrics.json").read_text()
        assert main(["evaluate", str(mixed_run), f"--out={out}"]) == 2
        assert "Choose another --out" in capsys.readouterr().err
        assert (out / "metrics.json").read_text() == before


def test_fine_tuning_on_photos_keeps_depth_presence_and_radii(mixed_run, sticks, tmp_path, capsys):
    photos = write_coco(tmp_path / "few", sticks, {"train": range(100, 125)})
    assert main(["train", f"--init={mixed_run}", f"--data={photos}", f"--out={tmp_path}/run"]) == 0
    output = capsys.readouterr().out
    assert (
        "on 20 images" in output
        and "set aside" in output
        and "keeps the starting model's" in output
    )
    start, tuned = TrainedModel.load(mixed_run), TrainedModel.load(tmp_path / "run")
    assert tuned.calibration == start.calibration
    pairs = zip(start.network.weights, tuned.network.weights, strict=True)
    changed = {old.path.split("/")[1] for old, new in pairs if (old.numpy() != new.numpy()).any()}
    assert changed == {"joint_capsules"}
    [pose] = bcn.Predictor(tmp_path / "run").predict(photos / "100.png", [8, 8, 80, 80])
    assert pose.radius_mm.shape == pose.visible.shape == (17,) and 0.5 < pose.score <= 1

    metrics = read_json(tmp_path / "run/metrics.json")
    for start_pck, pck, verdict in (
        (0.6, 0.5, "WORSE than the starting model"),
        (0.6, 0.0, "WORSE than the starting model"),
        (0.5, 0.5, "No worse than the starting model"),
        (0.0, 0.0, "Neither model matches these labels"),
    ):
        metrics |= {"pck": pck, "starting_model": {"mpjpe_mm": None, "pck": start_pck, "oks": 0}}
        assert verdict in summarise(metrics, "III")
