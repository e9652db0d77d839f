"""The pretraining data format: compact files that can be copied while training runs.

SOURCE-N.jpegs holds JPEG files end to end. SOURCE-N.npz holds their offsets, their sizes, and one
`PERSON` record for each person in them. It is written last, so it marks a complete shard.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from bcn.body.skeleton import KEYPOINT_COUNT
from bcn.core.files import atomic

RENDER_PX = 252  # the side of a rendered image, which is that of the largest crop

# Positions are in the pixels of the decoded image. NaN means unknown.
PERSON = np.dtype(
    [
        ("image_index", "i4"),
        ("person", "?"),  # false for an image of nobody, which has one record
        ("sampling_weight", "f4"),  # 0 for someone who trains only the detector
        ("box_xywh_px", "f4", (4,)),
        ("bounds_xyxy_px", "f4", (4,)),  # the part of the image that is not padding
        ("points_px", "f2", (KEYPOINT_COUNT, 2)),
        ("weight_2d", "f2", (KEYPOINT_COUNT,)),  # of the 2D loss; 0 where `points_px` is NaN
        ("in_image", "f2", (KEYPOINT_COUNT,)),  # a probability
        ("unoccluded", "f2", (KEYPOINT_COUNT,)),  # the probability that the image shows it
        ("depth_px", "f2", (KEYPOINT_COUNT,)),  # along the camera's z, from any origin
        ("depth_weight", "f4"),
        ("pose_3d_mm", "f2", (KEYPOINT_COUNT, 3)),  # from the pelvis, in camera axes
    ]
)
_UNKNOWN_FIELDS = ("box_xywh_px", "points_px", "in_image", "unoccluded", "depth_px", "pose_3d_mm")


def create_people(count: int) -> np.ndarray:
    """Returns `count` `PERSON` records without labels."""
    people = np.zeros(count, PERSON)
    people["person"], people["sampling_weight"] = True, 1
    for name in _UNKNOWN_FIELDS:
        people[name] = np.nan
    return people


def encode_jpeg(image_rgb: np.ndarray, quality: int) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode(".jpg", cv2.cvtColor(image_rgb, cv2.COLOR_RGB2BGR), options)[1].tobytes()


@dataclass(frozen=True)
class Shard:
    """Images, and the people in them.

    Attributes:
        jpegs: uint8 [bytes].
        offsets: [images + 1] into `jpegs`.
        sizes_px: [images, 2], the width and height that each image is resized to after decoding.
        people: `PERSON` records, sorted by `image_index`.
    """

    jpegs: np.ndarray
    offsets: np.ndarray
    sizes_px: np.ndarray
    people: np.ndarray

    @classmethod
    def from_images(cls, entries: list[tuple[bytes, np.ndarray, np.ndarray]]) -> "Shard":
        """Builds a shard from each image's JPEG, size [2] and `PERSON` records."""
        jpegs, sizes_px, groups = zip(*entries, strict=True)
        people = np.concatenate(groups)
        people["image_index"] = np.repeat(np.arange(len(groups)), list(map(len, groups)))
        content = np.frombuffer(b"".join(jpegs), np.uint8)
        return cls(content, np.cumsum([0, *map(len, jpegs)]), np.array(sizes_px, int), people)

    @classmethod
    def load(cls, path: Path) -> "Shard":
        with np.load(path) as arrays:
            people = np.zeros(len(arrays["person"]), PERSON)
            for name in PERSON.names:
                people[name] = arrays[name]
            jpegs = np.asarray(np.memmap(path.with_suffix(".jpegs"), mode="r"))
            return cls(jpegs, arrays["offsets"], arrays["sizes_px"], people)

    def save(self, path: Path) -> None:
        self.jpegs.tofile(path.with_suffix(".jpegs"))
        self.save_labels(path)

    def save_labels(self, path: Path) -> None:
        fields = {name: self.people[name] for name in PERSON.names}  # these compress best apart
        with atomic(path) as partial:
            np.savez_compressed(partial, offsets=self.offsets, sizes_px=self.sizes_px, **fields)

    def decode_image(self, image_index: int) -> np.ndarray:
        """Returns uint8 RGB [height, width, 3]."""
        start, stop = self.offsets[image_index : image_index + 2]
        image = cv2.imdecode(self.jpegs[start:stop], cv2.IMREAD_COLOR_RGB)
        size_px = tuple(self.sizes_px[image_index].tolist())
        return image if image.shape[1::-1] == size_px else cv2.resize(image, size_px)

    def get_people(self, image_index: int) -> np.ndarray:
        start, stop = np.searchsorted(self.people["image_index"], [image_index, image_index + 1])
        return self.people[start:stop]
