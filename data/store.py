"""The dataset format, which real and rendered data share.

dataset.json        the description and the list of clips; written last, so it marks completion
labels.npy          one `LABEL` row for each sample, clip after clip
motion.npy          poses that have no image, if there are any
clips/NAME.jpegs    a clip's crops, as JPEG files laid end to end
clips/NAME.wide     likewise their surroundings, if it has them
clips/NAME.npy      its rows, kept until the dataset is finished so that writing can resume
"""

import copy
import hashlib
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, Literal

import cv2
import numpy as np

from bcn.body.geometry import Axes
from bcn.body.skeleton import JOINT_COUNT
from bcn.core.errors import InputError
from bcn.core.files import atomic, read_json, read_versioned_json, write_json

FORMAT_VERSION = 2
ORIGIN = "source.json"
JPEG_QUALITY = 95
# A crop's surroundings are the square this many times as wide, at any resolution.
SURROUNDINGS = 2.0
_SUFFIXES = {"jpeg": ".jpegs", "wide": ".wide"}

_FORMAT_1_LABEL = np.dtype(
    [
        ("frame", "<i4"),  # counted from 0 in its take
        ("training", "?"),  # false for frames that are kept only because a protocol tests them
        ("person", "?"),  # false for an empty scene, whose poses mean nothing
        ("pose_camera_mm", "<f4", (JOINT_COUNT, 3)),  # from the pelvis; NaN where not labelled
        ("pose_body_mm", "<f4", (JOINT_COUNT, 3)),  # likewise
        ("pose_2d", "<f4", (JOINT_COUNT, 2)),  # x and y as a share of the crop; likewise
        ("window_px", "<f4", (3,)),  # x, y and side of the crop in the source image
        ("jpeg_offset", "<i8"),
        ("jpeg_bytes", "<i4"),
    ]
)
LABEL = np.dtype(
    [
        *_FORMAT_1_LABEL.descr,
        ("has_2d", "?", (JOINT_COUNT,)),
        ("has_3d", "?", (JOINT_COUNT,)),
        ("picture_edges", "<f4", (4,)),  # left, top, right and bottom, as shares of the crop
        ("box", "<f4", (4,)),  # the labelled x, y, width and height, likewise; NaN without one
        ("area", "<f4"),  # the labelled area that scales OKS, as a share of the crop; likewise
        ("wide_offset", "<i8"),
        ("wide_bytes", "<i4"),  # 0 without surroundings
    ]
)


def blank_labels(count: int) -> np.ndarray:
    """`LABEL` rows for training on people whose every joint is labelled and in the picture."""
    labels = np.zeros(count, LABEL)
    labels["training"] = labels["person"] = labels["has_2d"] = labels["has_3d"] = True
    labels["picture_edges"] = -np.inf, -np.inf, np.inf, np.inf
    labels["box"] = labels["area"] = np.nan
    return labels


def _in_current_format(rows: np.ndarray) -> np.ndarray:
    if rows.dtype == LABEL:
        return rows
    labels = blank_labels(len(rows))
    labels[list(rows.dtype.names or ())] = rows
    return labels


@dataclass(frozen=True)
class ClipKey:
    """One camera's view of one take."""

    subject: str
    activity: str
    take: int
    camera: str

    @property
    def file_stem(self) -> str:
        # Users choose these names, so they do not go into paths.
        return hashlib.sha256(repr(tuple(asdict(self).values())).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Description:
    """What a dataset is.

    Attributes:
        name: Says what the data is, beside every figure that is measured on it.
        crop_px: The side of the stored crops.
        axes: The coordinate axes that it has 3D labels in; none for data with 2D labels alone.
        split: "protocols" for data with Human3.6M's subjects, takes and cameras, else "own".
        test_subjects: The held-out subjects of an "own" split.
        validation_subjects: Those that choose among checkpoints, and are not trained on.
        complete_human36m: Only then may results be compared with published ones.
        axes_follow_crop: Whether the camera's z axis passes through the person in every sample.
        notes: What a reader of results should know, such as takes that were skipped or corrected.
    """

    name: str
    crop_px: int
    axes: Sequence[Axes]
    split: Literal["protocols", "own"]
    test_subjects: Sequence[str] = ()
    complete_human36m: bool = False
    axes_follow_crop: bool = False
    notes: Sequence[str] = ()
    validation_subjects: Sequence[str] = ()


def is_dataset(folder: Path) -> bool:
    return (folder / "dataset.json").is_file() and (folder / "labels.npy").is_file()


def has_clip(folder: Path, key: ClipKey) -> bool:
    """Whether an unfinished dataset already holds this clip."""
    return _clip_path(folder, key, ".npy").is_file()


def write_clip(
    folder: Path,
    key: ClipKey,
    labels: np.ndarray,
    crops: Iterable[np.ndarray | tuple[np.ndarray, np.ndarray] | None],
) -> None:
    """Stores `labels` (`LABEL` [N]) with their N uint8 RGB crops, which are read one at a time.

    A crop may come in a pair with its `SURROUNDINGS`. A row whose crop is None is left out.
    """
    labels = labels.copy()
    labels["jpeg_bytes"] = labels["wide_bytes"] = 0
    with ExitStack() as stack:
        files: dict[str, BinaryIO] = {}
        for row, given in zip(labels, crops, strict=True):
            images = given if isinstance(given, tuple) else () if given is None else (given,)
            for (kind, suffix), image in zip(_SUFFIXES.items(), images, strict=False):
                if kind not in files:
                    partial = stack.enter_context(atomic(_clip_path(folder, key, suffix)))
                    files[kind] = stack.enter_context(partial.open("wb"))
                bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
                _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
                row[f"{kind}_offset"] = files[kind].tell()
                row[f"{kind}_bytes"] = files[kind].write(jpeg.data)
    rows = BytesIO()  # NumPy's own file writing does not report a full disk as one
    np.save(rows, labels[labels["jpeg_bytes"] > 0])
    with atomic(_clip_path(folder, key, ".npy")) as partial:
        partial.write_bytes(rows.getbuffer())


def write_motion(folder: Path, poses_mm: np.ndarray) -> None:
    """Stores training poses [M, 17, 3] that have no image: from the pelvis, with y up."""
    with atomic(folder / "motion.npy") as partial:
        np.save(partial, poses_mm.astype(np.float16))


def finish(folder: Path, description: Description, keys: Sequence[ClipKey]) -> "Dataset":
    """Joins the written clips `keys` into a dataset."""
    parts = [_clip_path(folder, key, ".npy") for key in keys]
    counts = [len(np.load(part, mmap_mode="r")) for part in parts]
    header = {"descr": LABEL.descr, "fortran_order": False, "shape": (sum(counts),)}
    digest = hashlib.sha256()
    with atomic(folder / "labels.npy") as partial, partial.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for key, part in zip(keys, parts, strict=True):
            rows = _in_current_format(np.load(part))
            # Runs know their data by this, so later fields must leave it as it was.
            first_fields = rows[list(_FORMAT_1_LABEL.names or ())].astype(_FORMAT_1_LABEL)
            digest.update(key.file_stem.encode() + first_fields.tobytes())
            file.write(rows.tobytes())
    clips = [{**asdict(key), "samples": count} for key, count in zip(keys, counts, strict=True)]
    contents = {"fingerprint": digest.hexdigest()[:16], "clips": clips}
    write_json(
        folder / "dataset.json",
        {"format_version": FORMAT_VERSION, **asdict(description), **contents},
    )
    for part in parts:
        part.unlink()
    return Dataset(folder)


def _clip_path(folder: Path, key: ClipKey, suffix: str) -> Path:
    return folder / "clips" / (key.file_stem + suffix)


class Dataset:
    """Random access to a dataset. Labels are memory-mapped and crops read on demand."""

    def __init__(self, folder: Path) -> None:
        if not is_dataset(folder):
            raise InputError(f"{folder} is not a finished dataset. Make one with `bcn prepare`.")
        fields = read_versioned_json(folder / "dataset.json", FORMAT_VERSION)
        clips = fields.pop("clips")
        if "frames" in fields:  # format 1
            fields["axes"] = fields.pop("frames")
        counts = [clip.pop("samples") for clip in clips]
        self.folder = folder
        self.fingerprint: str = fields.pop("fingerprint")
        self.description = Description(**fields)
        self.clips = [ClipKey(**clip) for clip in clips]
        self.clip_of_sample = np.repeat(np.arange(len(clips)), counts)
        self.labels = _in_current_format(np.asarray(np.load(folder / "labels.npy", mmap_mode="r")))
        self._stems = [_clip_path(folder, key, "") for key in self.clips]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def source(self) -> str:
        """The absolute path of what it was prepared from, or else its own."""
        origin = self.folder / ORIGIN
        return read_json(origin)["path"] if origin.is_file() else str(self.folder.resolve())

    def select_samples(self, indices: Sequence[int] | np.ndarray) -> "Dataset":
        """Create a subset that reads the same files, and is cheap to pickle.

        Args:
            indices: The samples to keep, in their new order.

        Returns:
            A dataset with a copy of those samples' labels, and with only their clips.
        """
        subset, rows = copy.copy(self), np.asarray(indices)
        clips, subset.clip_of_sample = np.unique(self.clip_of_sample[rows], return_inverse=True)
        subset.labels = self.labels[rows]
        subset.clips = [self.clips[clip] for clip in clips]
        subset._stems = [self._stems[clip] for clip in clips]
        return subset

    def column(self, name: Literal["subject", "activity", "take", "camera"]) -> np.ndarray:
        """That part of each sample's `ClipKey`: [N]."""
        return np.array([getattr(key, name) for key in self.clips])[self.clip_of_sample]

    def poses_mm(self, axes: Axes) -> np.ndarray:
        """[N, 17, 3] in the axes of `geometry.AXES[axes]`."""
        if not self.description.axes:
            raise InputError(
                f"{self.description.name} has no 3D labels. It suits only --init pretrained."
            )
        if axes not in self.description.axes:
            raise InputError(
                f"{self.description.name} has no labels in the {axes} axes. "
                f"It suits only a model with --axes {self.description.axes[0]}."
            )
        return self.labels[f"pose_{axes}_mm"]

    def motion_mm(self, indices: np.ndarray) -> np.ndarray:
        """Poses [M, 17, 3] with y up: `write_motion`'s, or else the whole ones of `indices`."""
        if (self.folder / "motion.npy").is_file():
            return np.load(self.folder / "motion.npy", mmap_mode="r")
        rows = indices[self.labels["person"][indices] & self.labels["has_3d"][indices].all(axis=1)]
        if "body" in self.description.axes:
            poses_mm = self.labels["pose_body_mm"][rows][..., [1, 2, 0]]
        else:  # cameras are mostly level
            poses_mm = self.labels["pose_camera_mm"][rows] * [1, -1, -1]
        return poses_mm[np.isfinite(poses_mm).all(axis=(1, 2))]

    def images(self, indices: Sequence[int] | np.ndarray, size_px: int | None = None) -> np.ndarray:
        """uint8 RGB crops [len(indices), size_px, size_px, 3]; by default at the stored size."""
        size_px = size_px or self.description.crop_px
        images = np.empty((len(indices), size_px, size_px, 3), np.uint8)
        for position, index in enumerate(indices):
            image = self._decode(index)
            if len(image) != size_px:
                method = cv2.INTER_AREA if len(image) > size_px else cv2.INTER_LINEAR
                image = cv2.resize(image, (size_px, size_px), interpolation=method)
            images[position] = image
        return images

    def surroundings(self, index: int) -> tuple[np.ndarray, float]:
        """The widest stored view of a sample, as a uint8 RGB square, and its side in crops."""
        if self.labels[index]["wide_bytes"]:
            return self._decode(index, "wide"), SURROUNDINGS
        return self._decode(index), 1.0

    def _decode(self, index: int, kind: str = "jpeg") -> np.ndarray:
        row = self.labels[index]
        path = self._stems[self.clip_of_sample[index]].with_suffix(_SUFFIXES[kind])
        with path.open("rb", buffering=0) as file:
            file.seek(row[f"{kind}_offset"])
            jpeg = np.frombuffer(file.read(row[f"{kind}_bytes"]), np.uint8)
        whole = len(jpeg) == row[f"{kind}_bytes"]
        image = cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB) if whole else None
        if image is None:
            raise InputError(f"{path} is damaged. Delete {self.folder} and prepare it again.")
        return image


def joint_fingerprint(datasets: Sequence[Dataset]) -> str:
    return "+".join(dataset.fingerprint for dataset in datasets)
