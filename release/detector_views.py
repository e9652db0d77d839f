"""Random views of labelled photographs, with what the detector should say of each patch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from bcn.body import crop
from bcn.body.skeleton import SKELETON
from bcn.body.turns import turn_matrix
from bcn.data.fresh_crops import recolour
from bcn.models.detector import IS_PART
from bcn.prediction.sighting import View
from release import corpus
from release.degradation import degrade_image

SIZE_PX, GRID = 196, 14
DEGRADED_FRACTION = 0.3
BODY_BEYOND_JOINTS, SMALL_WEIGHT = 0.07, 8
TINY_SHARE = 0.1  # of a view: anyone smaller is neither sought nor taken for background
# How surely an unlabelled patch shows nobody. COCO leaves out crowds, and sports all but one.
SURE = {"coco": 0.6, "sports": 0.0, "scenes": 1.0}
# The shards that supply each kind of picture.
MIXTURES = {
    "coco": {"coco": 0.75, "feet": 0.25},
    "sports": {"sports": 0.6, "unlabelled": 0.4},
    "scenes": {"empty": 1.0},
}
MIDDLES = {
    "pelvis": ("left_hip", "right_hip"),
    "thorax": ("left_shoulder", "right_shoulder"),
    "spine": ("pelvis", "thorax"),
}


@dataclass(frozen=True)
class Picture:
    """Its people's boxes [people, 4] and points along their bones [people, points, 2] or NaN."""

    image: np.ndarray
    boxes: np.ndarray
    outlines: np.ndarray
    sure: float | np.ndarray


def _complete_trunk(pose: np.ndarray) -> None:
    for joint, ends in MIDDLES.items():
        pose[SKELETON.index(joint)] = pose[list(map(SKELETON.index, ends))].mean(axis=0)
    nose, pelvis, thorax = map(SKELETON.index, ("nose", "pelvis", "thorax"))
    if np.isnan(pose[nose, 0]):
        pose[nose] = 1.35 * pose[thorax] - 0.35 * pose[pelvis]


def in_window(picture: Picture, image: np.ndarray, window: np.ndarray, size_px: int) -> Picture:
    """What the window shows, with positions as shares of it."""
    corners = np.stack([picture.boxes[:, :2], picture.boxes[:, :2] + picture.boxes[:, 2:]], axis=1)
    corners = crop.to_crop(corners.clip(0, image.shape[1::-1]), window).clip(0, 1)
    boxes, outlines = crop.box_around(corners), crop.to_crop(picture.outlines, window)
    outlines[~crop.within(outlines, np.array([0, 0, 1, 1]))] = np.nan
    shown = np.isfinite(outlines).any(axis=(1, 2)) & (boxes[:, 2:].min(axis=1) > 0.01)
    sure = np.full((GRID, GRID), picture.sure)
    return Picture(crop.crop(image, window, size_px), boxes[shown], outlines[shown], sure)


class Views:
    """Each is a `Picture` of one crop."""

    def __init__(self, shard_paths: Sequence[Path], rng: np.random.Generator) -> None:
        self.shard_paths, self.rng = shard_paths, rng

    def draw(self, **fractions: float) -> tuple[Picture, np.ndarray]:
        """Returns a picture and its augmented image. `fractions` name the kinds of `MIXTURES`."""
        kind = self.rng.choice(list(fractions), p=list(fractions.values()))
        ((shard, index),) = corpus.sample_people(self.shard_paths, MIXTURES[kind], 1, self.rng)
        image_index = shard.people["image_index"][index]
        image, people = shard.decode_image(image_index), shard.get_people(image_index)
        people = people[people["person"]]
        poses_px = people["points_px"][:, : len(SKELETON)].astype(float)
        for pose_px in poses_px:
            _complete_trunk(pose_px)
        boxes = crop.grown(people["box_xywh_px"], BODY_BEYOND_JOINTS * (kind == "sports"))
        augment = degrade_image if self.rng.random() < DEGRADED_FRACTION else recolour
        return Picture(image, boxes, crop.along_bones(poses_px), SURE[kind]), augment(
            image, self.rng
        )

    def sample_box(self, image: np.ndarray) -> np.ndarray:
        """Returns x, y, width and height of an upright box anywhere in `image`."""
        x, y, side = self.anywhere(image, 0.1, 0.7)
        return np.array([x, y, side * self.rng.uniform(0.3, 1), side])

    def anywhere(self, image: np.ndarray, least: float, most: float) -> np.ndarray:
        size_px = np.array(image.shape[1::-1])
        side_px = size_px.max() * min(1, self.rng.uniform(least, most))
        return np.append(self.rng.beta(2, 2, 2) * (size_px - side_px), side_px)

    def tile(self) -> Picture:
        """As the search sees a picture. Several in one view stand in for distant people."""
        across = self.rng.choice([1, 2, 3], p=[0.3, 0.3, 0.4])
        side_px, shares = -(-SIZE_PX // across), (0.35, 1.25) if across == 1 else (0.55, 1.0)
        image = np.zeros((across * side_px, across * side_px, 3), np.uint8)
        sure = np.zeros(image.shape[:2])
        boxes, outlines = [], []
        for column, row in np.ndindex(across, across):
            picture, its_image = self.draw(coco=0.68, scenes=0.2, sports=0.12)
            part = in_window(picture, its_image, self.anywhere(its_image, *shares), side_px)
            left, top = side_px * column, side_px * row
            cell = np.s_[top : top + side_px, left : left + side_px]
            image[cell], sure[cell] = part.image, picture.sure
            boxes.append((part.boxes + np.array([column, row, 0, 0])) / across)
            outlines.append((part.outlines + np.array([column, row])) / across)
        image, sure = cv2.resize(image, (SIZE_PX, SIZE_PX)), cv2.resize(sure, (GRID, GRID))
        return self._turned(Picture(image, np.vstack(boxes), np.vstack(outlines), sure))

    def changed_patches(self, view: Picture, count: int) -> np.ndarray:
        """Those of a tile that a video's search might keep: around someone, and somewhere else."""
        people = self.rng.permutation(view.outlines)[:2].reshape(-1, 2)
        distances = crop.patch_distances(np.vstack([people, self.rng.random((2, 2))]), GRID)
        return np.sort(np.argsort(distances)[:count])

    def _turned(self, view: Picture) -> Picture:
        turns = self.rng.choice(4, p=[0.88, 0.04, 0.04, 0.04])
        return _turned(view, turns, mirrored=self.rng.random() < 0.5)


def _turned(view: Picture, turns: int, mirrored: bool) -> Picture:
    motion, step = turn_matrix(turns, mirrored)[:2, :2].round(), -1 if mirrored else 1
    corners = np.stack([view.boxes[:, :2], view.boxes[:, :2] + view.boxes[:, 2:]], axis=1)
    corners, outlines = ((points - 0.5) @ motion.T + 0.5 for points in (corners, view.outlines))
    image, sure = (np.rot90(grid, turns)[:, ::step].copy() for grid in (view.image, view.sure))
    if mirrored:
        by_joint = outlines.reshape(len(outlines), crop.POINTS_ALONG_BONE, len(SKELETON), 2)
        outlines = by_joint[:, :, SKELETON.mirror].reshape(outlines.shape)
    return Picture(image, crop.box_around(corners), outlines, sure)


def through(picture: Picture, image: np.ndarray, view: View) -> Picture:
    return _turned(in_window(picture, image, view.window, SIZE_PX), view.turns, view.mirrored)


def patch_labels(view: Picture, patches: np.ndarray) -> dict[str, np.ndarray]:
    """As `Detector.compute_vote_losses` takes them."""
    boxes = np.vstack([view.boxes, [0, 0, 1, 1]])  # the last stands for nobody
    centres = crop.patch_centres(GRID)
    reach = np.maximum(0.5, 0.15 * GRID * np.sqrt(view.boxes[:, 2:].prod(axis=1, keepdims=True)))
    nearness = np.zeros((len(boxes), GRID**2))
    nearness[-1] = 0.02
    for person, outline in enumerate(view.outlines):
        squares = np.square(crop.patch_distances(outline, GRID) / reach[person])
        nearness[person] = np.exp(-0.5 * (squares - squares.min()))
    edges = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    in_box = crop.within(centres, edges + np.array([-0.5, -0.5, 0.5, 0.5]) / GRID)
    nearness *= in_box
    owner = nearness.argmax(axis=0)
    on_person = np.where(owner < len(view.boxes), nearness.max(axis=0), 0)
    # Hair, hands and feet have no joints, so the rest of a box is less surely background.
    known = np.where(in_box[:-1].any(axis=0), 0.4 + 0.6 * on_person, np.ravel(view.sure))
    # Someone small has a patch or two, and would be outweighed by the background.
    known *= 1 + on_person * SMALL_WEIGHT / (1 + nearness.sum(axis=1)[owner])
    known[(boxes[owner, 2:].max(axis=1) < TINY_SHARE)] = 0
    parts = np.zeros((GRID**2, IS_PART.shape[1]))
    for outline, its_reach in zip(view.outlines, reach[:, 0], strict=True):
        apart = crop.patch_distances(outline[: len(SKELETON), None], GRID) / max(0.7, its_reach / 2)
        at_joints = np.nan_to_num(np.exp(-0.5 * np.square(apart)))
        parts = np.maximum(parts, (at_joints[..., None] * IS_PART[:, None]).max(axis=0))
    labels = {"on_person": on_person, "known": known, "owner": owner, "box": edges[owner]}
    labels["parts"] = parts
    return {name: array[patches].astype(np.float32) for name, array in labels.items()}


def pose_labels(view: Picture, pose_2d: np.ndarray, in_view: np.ndarray) -> dict[str, np.float32]:
    """Whether a pose is a labelled person's. One that may be, in a part, is not learned from."""
    seen = pose_2d[in_view >= min(0.5, in_view.max())]
    box = crop.grown(crop.box_around(seen), 0.05)
    misses = np.linalg.norm(view.outlines[:, : len(pose_2d)] - pose_2d, axis=-1)
    near = (misses < 0.15 * box[2:].max()).sum(axis=1) / np.isfinite(misses).sum(axis=1).clip(1)
    fits = crop.overlap(box[None], view.boxes)[0]
    is_person = ((near > 0.6) & (fits > 0.3)).any()
    # A pose that lies within someone is no unlabelled person's, as a rule.
    edges = np.hstack([view.boxes[:, :2], view.boxes[:, :2] + view.boxes[:, 2:]])
    sure = max(np.mean(view.sure), 0.6 * crop.within(seen, edges).all(axis=1).any())
    weight = 1 if is_person else sure * (fits.max(initial=0) < 0.5)
    return {"is_person": np.float32(is_person), "is_pose": np.float32(weight)}
