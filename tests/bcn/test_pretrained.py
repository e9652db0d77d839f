"""The shipped model, through the default engine."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import bcn
from bcn.body import crop
from bcn.body.skeleton import PELVIS, SKELETON
from bcn.body.turns import turn_matrix
from bcn.core.cores import usable_cores
from bcn.core.errors import InputError
from bcn.data.motion.activities import perform
from bcn.data.render import looks, scenery
from bcn.data.render.renderer import Renderer
from bcn.data.render.staging import Staged
from bcn.data.viewpoints import camera_rotation
from bcn.model_card import TRAINED_PART_FILE, ModelCard
from bcn.prediction import runtimes
from bcn.prediction.model import PRETRAINED_FOLDER, description_path
from bcn.trained import new_network
from benchmarks.whole_images import docs_example, gaps_mm
from tests.bcn import toys

SIZE_PX, CORNER_PX = 224, (60, 20)
WITHOUT_HEAVY_PACKAGES = """
import sys
heavy = "tensorflow keras tensorflow_probability scipy matplotlib h5py huggingface_hub"
heavy += " onnx onnxruntime"
sys.modules.update(dict.fromkeys(heavy.split()))
from bcn.cli.main import main
print([main(["predict", *sys.argv[1:], *more]) for more in ([], ["--float32"], ["--model=run"])])
"""
FORKING = """
import multiprocessing, sys, threading, cv2, bcn
predictor = bcn.Predictor()
[expected] = predictor.predict(sys.argv[1])

def occupy(engine):
    def images():
        entered.wait()
        threading.Event().wait()
        yield
    threading.Thread(target=engine, args=[images()], daemon=True).start()

def in_child():
    for source in (sys.argv[1], sys.argv[1:]):
        assert (predictor.predict(source)[0].pose_3d_mm == expected.pose_3d_mm).all()
    assert cv2.getNumThreads() == 1

model = predictor._model
engines = [model.lone_engine, *[model.engine] * bcn.core.cores.usable_cores()]
entered = threading.Barrier(len(engines) + 1)
for engine in engines:
    occupy(engine)
entered.wait()
child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
child.start()
child.join(120)
print("Ended with", child.exitcode)
"""


@pytest.fixture(scope="module")
def people():
    """Two rendered people, off the middle of their pictures, with their 3D and 2D joints."""
    rng = np.random.default_rng(0)
    poses = np.concatenate(
        [perform(name, np.full(1, 0.3), rng) for name in ("Greeting", "Walking")]
    )
    bodies = looks.random_people(rng, 2)
    to_camera = camera_rotation(np.array([20.0, -50.0]), np.zeros(1), np.zeros(1))
    staged = Staged.of(poses, bodies, to_camera, np.tile([0, 0, 4], (2, 1)))
    geometry, labels = staged.seen_through(crop.window_around(crop.box_around(staged.rays), 1.3))
    scene = bodies | looks.random_outfits(rng, bodies) | looks.random_lights(rng, 2)
    crops = Renderer(SIZE_PX).render(scene | geometry | scenery.plain_scenery(2, SIZE_PX))
    left, top = CORNER_PX
    images = np.pad(crops, [(0, 0), (top, 40), (left, 40), (0, 0)], "edge")
    return images, labels["pose_camera_mm"], SIZE_PX * labels["pose_2d"] + CORNER_PX


@pytest.fixture(scope="module")
def predictor():
    return bcn.Predictor()


def test_it_finds_known_poses(people, predictor):
    for image, truth_mm, truth_px in zip(*people, strict=True):
        [pose] = predictor.predict(image)
        errors_mm = np.linalg.norm(pose.pose_3d_mm - truth_mm, axis=-1)
        assert errors_mm.mean() < 120
        assert np.linalg.norm(pose.pose_2d_px - truth_px, axis=-1).mean() < 0.04 * SIZE_PX
        assert np.delete(errors_mm <= pose.radius_mm, PELVIS).mean() > 0.6
        assert np.median(pose.radius_mm) < 300
    assert not predictor.predict(np.full((240, 320, 3), 128, np.uint8))[0].person_found


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_person_gives_the_turned_pose(people, predictor, turns):
    [pose] = predictor.predict(np.rot90(people[0][0], turns))
    truth_mm = people[1][0] @ turn_matrix(turns).T
    assert np.linalg.norm(pose.pose_3d_mm - truth_mm, axis=-1).mean() < 130


def test_legs_that_are_cut_off_lie_outside_and_have_wider_radii(people, predictor):
    image, height_px = people[0][0], round(people[2][0, PELVIS, 1])
    [whole], [cut] = predictor.predict(image), predictor.predict(image[:height_px])
    ankles = [SKELETON.index(f"{side}_ankle") for side in ("left", "right")]
    assert whole.visible.min() > 0.5 and whole.score > 0.9
    assert cut.visible[ankles].max() < 0.1 and cut.visible[SKELETON.index("head")] > 0.9
    assert cut.pose_2d_px[ankles, 1].min() > height_px
    assert (cut.radius_mm[ankles] > 1.2 * whole.radius_mm[ankles]).all()


@pytest.fixture(scope="module")
def pair(people):
    """Both of them in one picture, with the second further away."""
    further = np.array(Image.fromarray(people[0][1]).resize((216, 189)))
    return np.hstack([np.pad(further, [(95, 0), (0, 0), (0, 0)], "edge"), people[0][0]])


def test_everyone_is_found_as_in_the_example_of_the_docs(pair, people, predictor):
    poses = predictor.predict(pair)
    truths_px = people[2][0] + [216, 0], people[2][1] * 2 / 3 + [0, 95]
    for pose, truth_px in zip(poses, truths_px, strict=True):
        assert np.linalg.norm(pose.pose_2d_px - truth_px, axis=-1).mean() < 0.04 * SIZE_PX
    example = docs_example()(runtimes.shipped_model().engine, pair)
    assert np.mean(gaps_mm(poses, example)) < 12  # int8 alone moves a joint by half of that


def test_identical_frames_give_identical_poses(pair, predictor):
    poses_mm = [[p.pose_3d_mm for p in poses] for _, poses in predictor.stream([pair] * 4, fps=30)]
    assert np.shape(poses_mm) == (4, 2, 17, 3)
    assert np.ptp(poses_mm, axis=0).max() < 1


def test_two_people_keep_their_numbers_as_the_camera_pans(pair, predictor):
    frames = [np.pad(pair, [(0, 0), (9 * n, 60 - 9 * n), (0, 0)], "edge") for n in range(6)]
    poses = predictor.predict(frames, fps=30)
    pelvis_px = np.reshape([pose.pose_2d_px[PELVIS, 0] for pose in poses], (6, 2))
    assert [pose.person for pose in poses] == [0, 1] * 6
    np.testing.assert_allclose(np.diff(pelvis_px, axis=0), 9, atol=4)


def test_threads_get_the_poses_that_one_thread_gets(people, predictor):
    images = list(people[0]) * 2
    alone = [pose.pose_3d_mm for pose in predictor.predict(images[:2])] * 2
    with ThreadPoolExecutor(4) as pool:
        shared = [pose.pose_3d_mm for [pose] in pool.map(predictor.predict, images)]
    np.testing.assert_array_equal(shared, alone)


def test_a_child_that_is_forked_while_all_interpreters_are_taken_can_predict(people, tmp_path):
    Image.fromarray(people[0][0]).save(tmp_path / "a.png")
    assert "Ended with 0" in toys.finish(toys.start_python("-c", FORKING, tmp_path / "a.png"))


def test_it_loads_in_a_program_without_standard_error(monkeypatch, predictor):
    monkeypatch.setattr("sys.stderr", None)
    assert bcn.Predictor().info == predictor.info


@pytest.mark.parametrize(
    ("cores", "quota", "threads"),
    [(1, "max 100000", 1), (6, "max 100000", 6), (64, "250000 100000", 3)],
)
def test_threads_follow_the_usable_cores(cores, quota, threads, tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr("bcn.core.cores.CPU_QUOTA_FILE", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    assert usable_cores(8) == threads


def test_it_needs_no_heavy_package_and_no_home(people, predictor, tmp_path):
    Image.fromarray(people[0][0]).save(tmp_path / "a.png")
    arguments, home = [tmp_path / "a.png", f"--out={tmp_path}"], tmp_path / "home"
    unmade = dict.fromkeys(("HOME", "BCN_CACHE", "XDG_CACHE_HOME"), str(home))
    output = toys.finish(toys.start_python("-c", WITHOUT_HEAVY_PACKAGES, *arguments, **unmade))
    assert "[0, 2, 2]" in output
    assert output.count("needs TensorFlow") == 2
    assert not home.exists()
    [pose] = json.loads((tmp_path / "poses.json").read_text())["poses"]
    expected_mm = predictor.predict(people[0][0])[0].pose_3d_mm
    np.testing.assert_allclose(pose["pose_3d_mm"], expected_mm, atol=0.01)


@pytest.mark.parametrize("damage", ["a byte", "the description", "no model"])
def test_a_damaged_model_is_named(damage, tmp_path, monkeypatch):
    shutil.copy(description_path(runtimes.SHIPPED_MODEL), tmp_path)
    path = shutil.copyfile(runtimes.SHIPPED_MODEL, tmp_path / runtimes.SHIPPED_MODEL.name)
    monkeypatch.setattr(runtimes, "SHIPPED_MODEL", path)
    if damage == "a byte":
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 1
        path.write_bytes(data)
    elif damage == "the description":
        description_path(path).write_text("{")
    else:
        path.unlink()
    with pytest.raises(InputError, match="missing or damaged"):
        bcn.Predictor()


def test_the_shipped_files_describe_one_model(predictor):
    card = ModelCard.read("pretrained")
    assert predictor.info == card.info
    learned = {weight.path for weight in new_network(card.config.network).trainable_weights}
    with np.load(PRETRAINED_FOLDER / TRAINED_PART_FILE) as trained:
        assert {name.partition(":")[0] for name in trained} >= learned
        assert all(np.isfinite(array).all() for array in trained.values())
    assert sum(path.stat().st_size for path in PRETRAINED_FOLDER.iterdir()) < 58e6
    assert "real frames" in card.calibration.source
