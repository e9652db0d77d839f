"""The batch that each `BatchSpec` describes. These functions run in worker processes."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from bcn.body import crop
from bcn.data import fresh_crops
from bcn.data.rehearsal import rehearse
from release import corpus, crops, detector_views, render_people
from release.crops import Batch
from release.recipe import BatchSpec

_POSES_PER_WORKER = 60_000


def load_batch(
    spec: BatchSpec, directories: Sequence[Path], mixture: Mapping[str, float], seed: Sequence[int]
) -> Batch:
    rng, paths = np.random.default_rng(seed), corpus.list_shards(directories)
    if spec.task == "lifting":
        poses_mm = _get_poses_mm(directories[0])
        return rehearse(poses_mm[rng.integers(len(poses_mm), size=spec.size)], rng)
    if spec.task == "detection":
        return _load_detection_batch(spec, detector_views.Views(paths, rng))
    images, people = corpus.decode_people(corpus.sample_people(paths, mixture, spec.size, rng))
    batch = crops.crop_people(images, people, crops.frame_randomly(people, rng), spec.image_px, rng)
    if spec.patch_count < spec.grid**2:
        batch["patches"] = crops.select_patches(batch, spec.grid, spec.patch_count, rng)
    return batch


def load_centred_batch(path: Path, people: np.ndarray, size_px: int, mirrored: bool) -> Batch:
    """Returns unaugmented crops of `people`, which are records of the shard at `path`."""
    images = list(map(corpus.load_shard(path).decode_image, people["image_index"]))
    return crops.crop_people(images, people, crops.frame_centred(people, mirrored), size_px)


@functools.cache
def _get_poses_mm(data_directory: Path) -> np.ndarray:
    rng = np.random.default_rng()  # each worker needs poses of its own
    library = render_people.load_pose_library(data_directory, rng)
    return render_people.sample_keypoints_mm(library, rng, _POSES_PER_WORKER)


def _load_detection_batch(spec: BatchSpec, views: detector_views.Views) -> Batch:
    examples = []
    for _ in range(spec.size):
        if spec.patch_count == spec.grid**2:
            view, patches = views.tile(), np.arange(spec.patch_count)
        elif views.rng.random() < 0.15:
            patches = views.changed_patches(view := views.tile(), spec.patch_count)
        else:
            view, patches = _sample_close_view(views, spec.patch_count)
        inputs = {"images": view.image, "patches": np.int32(patches)}
        examples.append(inputs | detector_views.patch_labels(view, patches))
    return fresh_crops.stack(examples)


def _sample_close_view(
    views: detector_views.Views, patch_count: int
) -> tuple[detector_views.Picture, np.ndarray]:
    """Returns the view of a person's box or of any box, and the patches nearest to its middle."""
    rng, (picture, image) = views.rng, views.draw(coco=0.58, scenes=0.25, sports=0.17)
    box = views.sample_box(image)
    outline = box[:2] + box[2:] * rng.random((6, 2))
    if len(picture.boxes) and rng.random() < 0.75:
        index = rng.integers(len(picture.boxes))
        box, outline = picture.boxes[index], picture.outlines[index]
    window = crop.window_around(box, rng.uniform(1.0, 1.35))
    window += window[2] * rng.normal(0, [0.03, 0.03, 0]) + [0, 0, 1]
    points = crop.to_crop(np.vstack([outline, box[:2] + box[2:] / 2]), window)
    distances = crop.patch_distances(points, detector_views.GRID)
    patches = np.sort(np.argsort(distances + rng.normal(0, 0.3, distances.shape))[:patch_count])
    return detector_views.in_window(picture, image, window, detector_views.SIZE_PX), patches
