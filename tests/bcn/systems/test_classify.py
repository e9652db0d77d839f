import json

import keras
import numpy as np
import pytest
from PIL import Image

from bcn.cli.main import main
from bcn.core.errors import InputError
from bcn.data.systems.digits import drawn_digits
from bcn.systems.classify.config import PRESETS
from bcn.systems.classify.model import capsule_network, shift_and_flip

TINY = [
    "network.backbone=simple",
    "network.stem_width=4",
    "network.conv_capsules=[]",
    "network.primary_types=2",
    "network.dim=4",
    "image_size_px=6",
    "recipe.xla=false",
    "recipe.validations=1",
]


@pytest.mark.parametrize(
    ("preset", "classes", "parameters"), [("cifar10", 10, 1_828_817), ("cifar100", 100, 2_799_629)]
)
def test_published_sizes(preset, classes, parameters):
    network = capsule_network(PRESETS[preset].network, (32, 32, 3), classes)
    assert sum(np.prod(weight.shape) for weight in network.trainable_weights) == parameters
    assert network.output_shape == (None, classes)


def test_images_too_small_for_the_windows():
    with pytest.raises(InputError, match="8 x 8 pixels are too small"):
        capsule_network(PRESETS["small"].network, (8, 8, 1), 10)


@pytest.mark.parametrize("flip", [False, True])
def test_augmentation_gives_every_crop_and_nothing_else(flip):
    image = np.arange(1, 25, dtype="float32").reshape(3, 4, 2)
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)))
    crops = [padded[top : top + 3, left : left + 4] for top, left in np.ndindex(3, 3)]
    crops += [crop[:, ::-1] for crop in crops if flip]
    moved = shift_and_flip(np.stack([image] * 300), 1, flip, keras.random.SeedGenerator(0))
    assert {crop.tobytes() for crop in np.asarray(moved)} == {crop.tobytes() for crop in crops}


def test_the_built_in_digits_differ_by_class():
    digits = drawn_digits()
    means = np.stack([digits.train.images[digits.train.labels == n].mean(0) for n in range(10)])
    nearest = np.square(digits.test.images[:300, None] - means).sum((2, 3, 4)).argmin(1)
    assert 0.3 < np.mean(nearest == digits.test.labels[:300]) < 0.95


def test_command_learns_a_folder_and_labels_new_images(tmp_path, capsys):
    for name, colour in (("=red", (200, 0, 0)), ("blue", (0, 0, 200))):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for index in range(10):
            Image.new("RGB", (9, 9), colour).save(tmp_path / "photos" / name / f"{index}.png")
    data, run = ["--data", str(tmp_path / "photos")], str(tmp_path / "run")
    options = [
        "--steps=30",
        "--batch-size=8",
        "--learning-rate=0.03",
        *(f"--set={s}" for s in TINY),
    ]
    assert main(["classify", *data, "--out", run, *options]) == 0
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["accuracy"] == 1

    Image.new("RGB", (40, 25), (190, 0, 0)).save(tmp_path / "new.jpg")
    assert main(["classify", "--model", run, str(tmp_path / "new.jpg")]) == 0
    assert "new.jpg,'=red," in capsys.readouterr().out
    assert main(["classify", "--model", run]) == 2
    assert "has the class '0'" in capsys.readouterr().err
    assert main(["classify", "--model", run, "--steps=5"]) == 2
    assert "trains nothing" in capsys.readouterr().err
    assert main(["classify", "--model", run, *data]) == 0
    assert "100.00% on 2 test images" in capsys.readouterr().out

    for index in range(5):  # among the images that the run learned from, then on their own
        for folder in ("photos", "new"):
            (tmp_path / folder / "blue").mkdir(parents=True, exist_ok=True)
            image = Image.new("RGB", (9, 9), (0, index, 190))
            image.save(tmp_path / folder / "blue" / f"new{index}.png")
    for folder in ("photos", "new"):
        assert main(["classify", "--model", run, "--data", str(tmp_path / folder)]) == 0
        assert "100.00% on 5 test images" in capsys.readouterr().out

    (tmp_path / "run" / "model.weights.h5").write_text("cut")
    assert main(["classify", "--model", run, str(tmp_path / "new.jpg")]) == 2
    assert "model.weights.h5 is missing, damaged" in capsys.readouterr().err
    stored = json.loads((tmp_path / "run" / "run.json").read_text())
    stored["dataset"]["mean"].pop()
    (tmp_path / "run" / "run.json").write_text(json.dumps(stored))
    assert main(["classify", "--model", run, *data]) == 2
    assert "run.json is damaged" in capsys.readouterr().err
