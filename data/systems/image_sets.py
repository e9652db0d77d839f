"""Labelled images: CIFAR-10 and CIFAR-100, IDX files such as MNIST's, and folders of images."""

import gzip
import math
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from PIL import Image, ImageOps

from bcn.core.errors import InputError
from bcn.core.progress import track
from bcn.data.safe_pickle import load_arrays
from bcn.data.systems.arrays import check_bytes, check_exists, fingerprint, row_digests
from bcn.data.systems.folders import report_skipped, sort_into_classes, visible_files
from bcn.data.systems.splits import name_splits, with_held_out
from bcn.media.images import IMAGE_SUFFIXES, read_image

_CIFAR_FILE = re.compile(r"(data_batch_\d|test_batch|train|test)(\.bin)?")
_IDX_FILE = re.compile(r"(.+)-(images|labels)[-.]idx\d-ubyte(\.gz)?")
_CIFAR_BYTES = 3 * 32 * 32
_CIFAR_NAME_LISTS = ("batches.meta.txt", "fine_label_names.txt")
_CIFAR_NAME_PICKLES = {"batches.meta": "label_names", "meta": "fine_label_names"}


@dataclass(frozen=True)
class LabelledImages:
    images: np.ndarray  # uint8 [count, rows, columns, channels], grey or RGB
    labels: np.ndarray  # int [count], places in `ImageSet.classes`

    MAX_HELD_OUT: ClassVar[int] = 5000

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "LabelledImages":
        return LabelledImages(self.images[rows], self.labels[rows])

    @classmethod
    def join(cls, parts: Sequence["LabelledImages"]) -> "LabelledImages":
        images, labels = zip(*((part.images, part.labels) for part in parts), strict=True)
        return cls(np.concatenate(images), np.concatenate(labels))

    @property
    def groups(self) -> np.ndarray:
        return self.labels

    @property
    def digests(self) -> np.ndarray:
        return row_digests(self.images)

    @property
    def fingerprint(self) -> str:
        return fingerprint([self.images, self.labels])


@dataclass(frozen=True)
class ImageSet:
    name: str
    classes: tuple[str, ...]
    train: LabelledImages
    validation: LabelledImages
    test: LabelledImages


Splits = dict[str, LabelledImages]


def read_image_set(folder: Path, size_px: int) -> ImageSet:
    """For training. Splits that the folder lacks are held out from the training images."""
    splits, classes = read_image_splits(folder, (size_px, size_px, 3))
    if "train" not in splits:
        raise InputError(f"{folder} has no training images. Add the dataset's training files.")
    if unknown := set(range(len(classes))) - set(splits["train"].labels.tolist()):
        for split, rows in splits.items():
            if strays := unknown & set(rows.labels.tolist()):
                raise InputError(
                    f"{folder} has {split} images of {classes[min(strays)]!r}, and no training "
                    "images of it. Name the class folders alike."
                )
    splits = with_held_out(splits)
    if len(classes) < 2 or not all(splits.values()):
        raise InputError(f"{folder} has too few images. Give 2 classes of at least 3 images each.")
    return ImageSet(folder.resolve().name, tuple(classes), **splits)


def read_image_splits(folder: Path, shape: Sequence[int]) -> tuple[Splits, list[str]]:
    """The splits that a folder of any format has, and its classes.

    Only the images of class folders are cropped and scaled, to `shape`.
    """
    check_exists(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Give its folder, or unpack it if it is an archive.")
    files = visible_files(folder)
    if idx_files := [file for file in files if _IDX_FILE.fullmatch(file.name)]:
        report_skipped(files, idx_files, "an IDX file")
        splits, classes = _read_idx_set(folder, idx_files), []
    elif cifar_files := [file for file in files if _CIFAR_FILE.fullmatch(file.name)]:
        home = cifar_files[0].parent
        names = [home / name for name in (*_CIFAR_NAME_LISTS, *_CIFAR_NAME_PICKLES)]
        report_skipped(files, cifar_files + names, "a CIFAR file")
        splits, classes = _read_cifar_set(cifar_files), _cifar_classes(home)
    else:
        return _read_class_folders(folder, files, shape)
    count = 1 + max(int(split.labels.max()) for split in splits.values())
    if 0 < len(classes) < count:
        raise InputError(
            f"{folder} names {len(classes)} classes of {count}. List one on each line."
        )
    return splits, classes or list(map(str, range(count)))


def read_fitted(path: Path, shape: Sequence[int]) -> np.ndarray:
    """The middle of an image, scaled to uint8 `shape`: rows, columns, and 1 or 3 channels."""
    image = ImageOps.fit(Image.fromarray(read_image(path)), (shape[1], shape[0]))
    return np.asarray(image.convert("L" if shape[2] == 1 else "RGB")).reshape(shape)


def _read_class_folders(
    folder: Path, files: list[Path], shape: Sequence[int]
) -> tuple[Splits, list[str]]:
    entries = sort_into_classes(folder, [f for f in files if f.suffix.lower() in IMAGE_SUFFIXES])
    if not entries:
        raise InputError(
            f"{folder} holds no CIFAR files, IDX files or folders of images. "
            "Put images in one sub-folder for each class, or unpack the dataset's archive."
        )
    used = [path for class_of in entries.values() for path in class_of]
    report_skipped(files, used, "an image of a known type in a class folder")
    check_bytes(folder, len(used) * math.prod(shape))
    classes = sorted({name for class_of in entries.values() for name in class_of.values()})
    label_of = {name: label for label, name in enumerate(classes)}
    splits = {}
    for split, class_of in entries.items():
        reading = track(class_of, f"Reading {split} images", len(class_of))
        images = np.stack([read_fitted(path, shape) for path in reading])
        splits[split] = LabelledImages(images, np.array([label_of[n] for n in class_of.values()]))
    return splits, classes


def _read_idx(path: Path, axes: int) -> np.ndarray:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            if file.read(4) != bytes([0, 0, 8, axes]):
                raise ValueError(f"it is no array of bytes with {axes} axes")
            shape = np.frombuffer(file.read(4 * axes), ">u4", axes).tolist()
            check_bytes(path, math.prod(shape))
            return np.frombuffer(file.read(math.prod(shape)), np.uint8).reshape(shape)
    except InputError:
        raise
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is not a whole IDX file: {error}. Download it again.") from error


def _read_idx_set(folder: Path, files: list[Path]) -> Splits:
    stems = {file: _IDX_FILE.sub(r"\1", file.name).replace("t10k", "test") for file in files}
    split_of = name_splits(folder, stems.values(), by_any_word=True)
    if unknown := [file for file in files if stems[file] not in split_of]:
        raise InputError(f"{unknown[0]} names no split. Start its name with train, val or test.")
    splits = {}
    for split in dict.fromkeys(split_of.values()):
        images, labels = (
            [file for file in files if split_of[stems[file]] == split and kind in file.name]
            for kind in ("-images", "-labels")
        )
        if not images or not labels:
            raise InputError(f"{(images + labels)[0]} needs both an images and a labels file.")
        if len({str(file).removesuffix(".gz") for file in images}) > 1:
            raise InputError(f"{images[0]} and {images[-1]} are two datasets. Give one's folder.")
        pair = LabelledImages(
            _read_idx(images[0], 3)[..., None], _read_idx(labels[0], 1).astype(int)
        )
        if not len(pair.images) == len(pair.labels) > 0:
            raise InputError(
                f"{images[0]} has {len(pair.images)} images for {len(pair.labels)} labels. "
                "Download both files again."
            )
        splits[split] = pair
    return splits


def _read_cifar(path: Path) -> LabelledImages:
    try:
        if path.suffix == ".bin":
            label_bytes = 1 if "batch" in path.name else 2  # CIFAR-100: coarse, then fine
            records = np.fromfile(path, np.uint8).reshape(-1, label_bytes + _CIFAR_BYTES)
            planes, labels = records[:, label_bytes:], records[:, label_bytes - 1]
        else:
            fields = _text_keys(load_arrays(path))
            planes, labels = (
                fields["data"],
                fields["labels" if "batch" in path.name else "fine_labels"],
            )
        images = np.asarray(planes, np.uint8).reshape(len(labels), 3, 32, 32)
        if min(labels) < 0:
            raise ValueError("a label is negative")
        return LabelledImages(images.transpose(0, 2, 3, 1), np.asarray(labels, int))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not a whole CIFAR file ({error}). Download it again."
        ) from error


def _text_keys(fields: dict) -> dict:
    return {_text(key): value for key, value in fields.items()}


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _read_cifar_set(files: list[Path]) -> Splits:
    if len({(file.parent, file.suffix) for file in files}) > 1:
        raise InputError(f"{files[0]} and {files[-1]} are two datasets. Give one's folder.")
    splits = {}
    for split in ("train", "test"):
        chosen = [file for file in files if file.name.startswith("test") == (split == "test")]
        if batches := list(map(_read_cifar, chosen)):
            splits[split] = LabelledImages.join(batches)
    return splits


def _cifar_classes(folder: Path) -> list[str]:
    for path in (folder / name for name in _CIFAR_NAME_LISTS):
        if path.is_file():
            try:
                lines = path.read_text(encoding="utf-8-sig").splitlines()
            except UnicodeDecodeError as error:
                raise InputError(f"{path} is not UTF-8. Save it in that encoding.") from error
            return [line.strip() for line in lines if line.strip()]
    for name, key in _CIFAR_NAME_PICKLES.items():
        if (folder / name).is_file():
            return list(map(_text, _text_keys(load_arrays(folder / name)).get(key, [])))
    return []
