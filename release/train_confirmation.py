"""Trains the detector's last two layers, which tell whether a pose is a person's.

The examples are the inference passes that prediction makes, on images that pretraining held out.
On those that it trained on, the detector makes too few mistakes to learn from.
"""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from bcn.body import crop
from bcn.core.cores import usable_cores
from bcn.core.progress import track
from bcn.export import convert, outputs
from bcn.models import LiftedNetwork
from bcn.models.detector import Detector
from bcn.prediction import detection, estimation
from bcn.prediction.model import Engine
from bcn.prediction.runtimes import litert_engine
from bcn.prediction.sighting import Sighting, View
from bcn.prediction.track import view_for
from release import corpus, detector_views
from release.detector_views import GRID, SIZE_PX, Picture, Views

BATCH_SIZE, EPOCHS, LEARNING_RATE, WEIGHT_DECAY, INPUT_NOISE = 128, 30, 3e-3, 0.3, 0.1
HARD_BOX_COUNT, PASS_COUNT = 2, 3
POSE_OUTPUTS = ("pose_3d_mm", "pose_2d", "in_view")

# The classifier's input, whether the pose is a person's, and the weight of that label.
Example = tuple[np.ndarray, np.float32, np.float32]


def create_feature_engine(network: LiftedNetwork, detector: Detector) -> Engine:
    """Returns the network in int8, as it ships, with the classifier's input as "features"."""

    def infer(images: Any, patches: Any) -> dict[str, Any]:
        inputs = outputs.seen_by_backbone(network, images, patches)
        pose, votes = network.decode(network.encode(inputs)), detector(**inputs)
        return {name: pose[name] for name in POSE_OUTPUTS} | {
            "people": detector.people(votes),
            "features": detector.describe_pose(votes, pose),
        }

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "features.tflite")
        convert.write_litert(infer, outputs.input_signature(SIZE_PX, 1, True), True, path)
        return litert_engine(path.read_bytes(), at_once=usable_cores())


def mine_examples(views: Views, engine: Engine) -> Iterator[Example]:
    """Yields the passes on one person in an image, and on the boxes that fit anyone least."""
    rng, (picture, image) = views.rng, views.draw(coco=0.65, scenes=0.2, sports=0.15)
    tile = View(views.anywhere(image, 0.4, 1.2))
    votes = engine(tile.pixels(image, SIZE_PX)[None], np.arange(GRID**2))["people"][0]
    boxes = detection.boxes_in_tile(votes, 1, tile.window, estimation.edges_of(image))
    boxes = detection.best_boxes([boxes])[:, :4]
    ious = crop.overlap(boxes, picture.boxes).max(axis=1, initial=0)
    hard_boxes = list(boxes[np.argsort(ious)[:HARD_BOX_COUNT]]) or [views.sample_box(image)]
    for box in [*hard_boxes, *rng.permutation(picture.boxes)[:1]]:
        yield from _track_box(picture, image, box, engine, rng)


def _track_box(
    picture: Picture, image: np.ndarray, box: np.ndarray, engine: Engine, rng: np.random.Generator
) -> Iterator[Example]:
    """Each pass is aimed by the last, as in prediction, so a mistake can confirm itself."""
    view = View(crop.window_around(box, estimation.DETECTED_MARGIN))
    view = view.inside(crop.grown(box, estimation.BOX_REACH))
    for index in range(PASS_COUNT):
        view = replace(view, mirrored=rng.random() < 0.5)
        labelled = detector_views.through(picture, image, view)
        result = {
            name: rows[0] for name, rows in engine(labelled.image[None], view.patches).items()
        }
        labels = detector_views.pose_labels(labelled, result["pose_2d"], result["in_view"])
        yield result["features"], labels["is_person"], labels["is_pose"]
        result |= {"pose_2d_px": result["pose_2d"], "raw_covariance_mm2": np.zeros((17, 3, 3))}
        estimate = Sighting.of(result, 1, view, estimation.edges_of(image))
        view = view_for(estimate, estimate.pose_2d_px)
        if index == 0:
            view = view.near(estimate.pose_2d_px, estimation.CLOSER_REACH_PATCHES)


def fit_classifier(detector: Detector, examples: list[Example]) -> None:
    features, targets, weights = map(np.array, zip(*examples, strict=True))
    inputs = keras.Input(features.shape[1:])
    logits = detector.classify_pose(keras.layers.GaussianNoise(INPUT_NOISE)(inputs))
    classifier = keras.Model(inputs, ops.expand_dims(logits, -1))
    step_count = EPOCHS * len(features) // BATCH_SIZE
    schedule = keras.optimizers.schedules.CosineDecay(LEARNING_RATE, step_count)
    classifier.compile(
        keras.optimizers.AdamW(schedule, WEIGHT_DECAY),
        keras.losses.BinaryCrossentropy(from_logits=True),
    )
    history = classifier.fit(
        features,
        targets,
        BATCH_SIZE,
        EPOCHS,
        verbose=0,
        sample_weight=weights,
        validation_split=0.1,
    ).history
    print(f"Confirmation loss on {len(features)} passes: {history['loss'][-1]:.3f}", end=", ")
    print(f"and {history['val_loss'][-1]:.3f} on the tenth of them that was held out.")


def train_confirmation(
    network: LiftedNetwork, detector: Detector, data_directory: Path, image_count: int
) -> None:
    """Updates `detector` in place. Each of `image_count` draws costs about nine passes."""
    engine = create_feature_engine(network, detector)
    paths = corpus.list_shards([data_directory / "validation"])

    def mine_image(seed: int) -> list[Example]:
        return list(mine_examples(Views(paths, np.random.default_rng(seed)), engine))

    with ThreadPoolExecutor(usable_cores()) as threads:
        groups = track(threads.map(mine_image, range(image_count)), "Mining examples", image_count)
        fit_classifier(detector, [example for group in groups for example in group])
