"""Packs photographs into shards for pretraining.

python -m release.pack_photos RAW_DIRECTORY PHOTOS_DIRECTORY DATA_DIRECTORY [SOURCE...]

docs/pretraining.md describes the inputs. Test images are excluded by id, and the 3% of images that
`bcn prepare` would hold out go to DATA_DIRECTORY/validation.
"""

import argparse
import functools
import gzip
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from bcn.body import crop
from bcn.body.skeleton import FOOT_INDICES, JOINT_COUNT, KEYPOINTS, PELVIS
from bcn.data import fresh_crops
from bcn.data.readers.joints import COCO_JOINTS
from bcn.data.readers.keypoints import validates
from release.shards import Shard, create_people, encode_jpeg

MAX_SHARD_BYTES = 58_000_000
JPEG_QUALITY = 68
CONTEXT_FRACTION = 0.33  # of a box's longer side, kept all around it
MAX_PERSON_PX = 250  # the largest crop shows no more
MIN_PERSON_PX, FULL_WEIGHT_PX, MIN_KEYPOINTS = 48, 150, 5
EMPTY_IMAGE_COUNT, UNLABELLED_SIDE_PX = 6000, 320
HEAD_TOP_WEIGHT = 0.25  # the sports set's head_top is near the joint "head", but not on it

# A file stem, an RGB image, its `PERSON` records, and the true width and height that they refer to.
Photo = tuple[str, np.ndarray, np.ndarray, np.ndarray]


def parse_person(names: Sequence[str], triples: np.ndarray, box_xywh_px: np.ndarray) -> np.ndarray:
    """Returns one `PERSON` record from COCO's (x, y, visibility) triples [names, 3]."""
    people = create_people(1)
    person = people[0]
    person["box_xywh_px"] = box_xywh_px
    for name, (x, y, visibility) in zip(names, np.reshape(triples, (-1, 3)), strict=True):
        if name == "head_top" and visibility:
            index = KEYPOINTS.index("head")
            person["points_px"][index], person["weight_2d"][index] = (x, y), HEAD_TOP_WEIGHT
        elif name in KEYPOINTS.joints:
            index = KEYPOINTS.index(name)
            person["unoccluded"][index] = visibility == 2
            if visibility:
                person["points_px"][index], person["weight_2d"][index] = (x, y), 1
    return people


def complete_labels(people: np.ndarray, height_px: float, has_body_boxes: bool) -> None:
    """Fills in the trunk, `in_image` and `sampling_weight` of `people`, in place."""
    for person in people:
        points_px, weights = person["points_px"], person["weight_2d"]
        points_px[PELVIS] = points_px[fresh_crops.HIPS].mean(axis=0)
        joints_px, trunk_weights = fresh_crops.with_trunk(points_px[:JOINT_COUNT])
        points_px[:JOINT_COUNT] = joints_px
        weights[:JOINT_COUNT] = np.where(
            weights[:JOINT_COUNT], weights[:JOINT_COUNT], trunk_weights
        )
        person["in_image"][weights > 0] = 1
        _, top, _, height = person["box_xywh_px"]
        if has_body_boxes and top + 1.03 * height > height_px:
            ankles, *above_ankles = fresh_crops.LOWER_BODY
            for indices in (ankles + FOOT_INDICES, *above_ankles):
                if weights[indices].any():
                    break
                person["in_image"][indices] = person["unoccluded"][indices] = 0
        if not has_body_boxes:  # the sports set does not tell hidden joints from visible ones
            person["unoccluded"] = np.nan


def encode_photo(photo: Photo) -> tuple[bytes, np.ndarray, np.ndarray]:
    """Crops a photo to its people, and returns an entry for `Shard.from_images`."""
    _, image, people, true_size_px = photo
    stored_per_true = np.array(image.shape[1::-1]) / true_size_px
    boxes = people["box_xywh_px"]
    if np.isnan(boxes).all():
        low, high = np.zeros(2, int), np.array(image.shape[1::-1])
        scale = UNLABELLED_SIDE_PX / true_size_px.max()
    else:
        regions = crop.edges_of(crop.window_around(boxes, 1 + 2 * CONTEXT_FRACTION))
        low = np.floor(regions[:, :2].min(axis=0).clip(0) * stored_per_true).astype(int)
        high = np.ceil(np.minimum(regions[:, 2:].max(axis=0), true_size_px) * stored_per_true)
        sides_px = boxes[:, 2:].max(axis=1)
        scale = MAX_PERSON_PX / max(sides_px.min(), sides_px.max() / 1.5)
    scale = min(scale, stored_per_true.max())
    image = image[low[1] : int(high[1]), low[0] : int(high[0])]
    size_px = np.maximum(np.rint(np.array(image.shape[1::-1]) / stored_per_true * scale), 1)
    factors = size_px / image.shape[1::-1] * stored_per_true
    origin_px = low / stored_per_true
    people["points_px"] = (people["points_px"] - origin_px) * factors
    people["box_xywh_px"] = (boxes - [*origin_px, 0, 0]) * np.tile(factors, 2)
    people["bounds_xyxy_px"] = [0, 0, *size_px]
    if not np.isnan(boxes).all():
        sides_px = people["box_xywh_px"][:, 2:].max(axis=1)
        counts = (people["weight_2d"][:, :JOINT_COUNT] == 1).sum(axis=1)
        weights = np.minimum(sides_px / FULL_WEIGHT_PX, 1) * np.minimum(counts / 12, 1)
        people["sampling_weight"] = (
            weights * (sides_px >= MIN_PERSON_PX) * (counts >= MIN_KEYPOINTS)
        )
    encoded_px = np.minimum(size_px, image.shape[1::-1]).astype(int).tolist()
    image = cv2.resize(image, encoded_px, interpolation=cv2.INTER_AREA)
    return encode_jpeg(image, JPEG_QUALITY), size_px, people


def read_rgb(path: Path) -> np.ndarray:
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


def group_annotations(document: dict) -> dict[int, np.ndarray]:
    """Returns the `PERSON` records of a COCO JSON document by image id."""
    names, groups = document["categories"][0]["keypoints"], defaultdict(list)
    for entry in document["annotations"]:
        groups[entry["image_id"]].append(parse_person(names, entry["keypoints"], entry["bbox"]))
    return {image_id: np.concatenate(group) for image_id, group in groups.items()}


class PhotoSources:
    """Reads each source's photographs."""

    def __init__(self, raw_directory: Path, photos_directory: Path) -> None:
        self.raw_directory, self.photos_directory = raw_directory, photos_directory
        self.scenes = sorted((photos_directory / "scenes").iterdir())
        # Two scenes in seven are held out, to measure false detections.
        self.held_out_ids = {int(p.stem) for index, p in enumerate(self.scenes) if index % 7 < 2}
        for name in ("coco", "feet"):
            self.held_out_ids |= {image["id"] for image in self._read_json(name, "test")["images"]}

    def _read_json(self, name: str, split: str) -> dict:
        return json.loads((self.photos_directory / name / f"{split}.json").read_text())

    def _read_training_split(self, name: str) -> Iterator[Photo]:
        document = self._read_json(name, "train")
        groups = group_annotations(document)
        for entry in document["images"]:
            if name == "sports" or entry["id"] not in self.held_out_ids:
                path = self.photos_directory / name / entry["file_name"]
                complete_labels(groups[entry["id"]], entry["height"], name != "sports")
                size_px = np.array([entry["width"], entry["height"]])
                yield path.stem, read_rgb(path), groups[entry["id"]], size_px

    def _read_train2017(self, image_paths: dict[str, Path]) -> Iterator[Photo]:
        with gzip.open(self.raw_directory / "train2017_feet.json.gz") as file:
            document = json.load(file)
        sizes_px = {i["id"]: np.array([i["width"], i["height"]]) for i in document["images"]}
        people_with_feet = group_annotations(document)
        for stem, path in sorted(image_paths.items()):
            if int(stem) in self.held_out_ids:
                continue
            size_px = sizes_px[int(stem)]
            rows = np.loadtxt(self.raw_directory / "labels" / f"{stem}.txt", ndmin=2)
            boxes = np.hstack([rows[:, 1:3] - rows[:, 3:5] / 2, rows[:, 3:5]]) * np.tile(size_px, 2)
            triples = rows[:, 5:].reshape(len(rows), -1, 3) * [*size_px, 1]
            people = np.concatenate(
                [*map(functools.partial(parse_person, COCO_JOINTS), triples, boxes)]
            )
            for person in people_with_feet.get(int(stem), ()):
                people[crop.overlap(person["box_xywh_px"][None], boxes).argmax()] = person
            complete_labels(people, size_px[1], has_body_boxes=True)
            yield stem, read_rgb(path), people, size_px

    def _list_images(self, directory_name: str) -> dict[str, Path]:
        return {path.stem: path for path in (self.raw_directory / directory_name).iterdir()}

    def read_sports(self) -> Iterator[Photo]:
        return self._read_training_split("sports")

    def read_feet(self) -> Iterator[Photo]:
        labelled = self._list_images("labels")
        paths = {s: path for s, path in self._list_images("feet_images").items() if s in labelled}
        return self._read_train2017(paths)

    def read_coco(self) -> Iterator[Photo]:
        """Yields each image once, from the source that has it largest."""
        small_paths, read_stems = (
            self._list_images("coco_small"),
            set(self._list_images("feet_images")),
        )
        for photo in self._read_training_split("coco"):
            if photo[0] not in read_stems and (photo[3].max() > 400 or photo[0] not in small_paths):
                read_stems.add(photo[0])
                yield photo
        stems = self._list_images("labels").keys() & small_paths.keys() - read_stems
        yield from self._read_train2017({stem: small_paths[stem] for stem in stems})

    def read_empty(self) -> Iterator[Photo]:
        """Yields COCO images in which nobody has keypoints."""
        small_paths = self._list_images("coco_small")
        stems = sorted(small_paths.keys() - self._list_images("labels").keys())
        paths = [*self.scenes, *(small_paths[stem] for stem in stems)]
        for path in [p for p in paths if int(p.stem) not in self.held_out_ids][:EMPTY_IMAGE_COUNT]:
            image, people = read_rgb(path), create_people(1)
            people["person"] = False
            yield path.stem, image, people, np.array(image.shape[1::-1])

    def read_unlabelled(self) -> Iterator[Photo]:
        for path in sorted((self.raw_directory / "unlabelled").rglob("*.jpg")):
            image, people = read_rgb(path), create_people(1)
            people["sampling_weight"] = 0  # until the teacher labels it
            if image is not None and min(image.shape[:2]) >= 2 * MIN_PERSON_PX:
                yield path.stem, image, people, np.array(image.shape[1::-1])


def write_shards(source: str, photos: Iterator[Photo], data_directory: Path) -> None:
    training, validation, byte_count, shard_index = [], [], 0, 0
    for photo in photos:
        entry = encode_photo(photo)
        if source != "unlabelled" and not entry[2]["sampling_weight"].any():
            continue
        if source != "unlabelled" and validates(Path(f"{photo[0]}.webp")):
            validation.append(entry)
            continue
        training.append(entry)
        byte_count += len(entry[0]) + 130 * len(entry[2])
        if byte_count > MAX_SHARD_BYTES:
            Shard.from_images(training).save(data_directory / f"{source}-{shard_index}.npz")
            training, byte_count, shard_index = [], 0, shard_index + 1
    for entries, path in (
        (training, data_directory / f"{source}-{shard_index}.npz"),
        (validation, data_directory / "validation" / f"{source}-0.npz"),
    ):
        if entries:
            Shard.from_images(entries).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("raw_directory", "photos_directory", "data_directory"):
        parser.add_argument(name, type=Path)
    parser.add_argument("sources", nargs="*")
    args = parser.parse_args()
    (args.data_directory / "validation").mkdir(parents=True, exist_ok=True)
    photos = PhotoSources(args.raw_directory, args.photos_directory)
    readers: dict[str, Callable[[], Iterator[Photo]]] = {
        "empty": photos.read_empty,
        "sports": photos.read_sports,
        "feet": photos.read_feet,
        "coco": photos.read_coco,
        "unlabelled": photos.read_unlabelled,
    }
    for source in args.sources or readers:
        write_shards(source, readers[source](), args.data_directory)
        print(f"Packed {source}.", flush=True)


if __name__ == "__main__":
    main()
