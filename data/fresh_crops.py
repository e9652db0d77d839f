"""A new crop of a stored sample each time: turned, mirrored, cut off, recoloured and anonymised."""

from collections.abc import Sequence

import cv2
import numpy as np

from bcn.body import crop
from bcn.body.skeleton import PELVIS, SKELETON
from bcn.body.turns import turn_matrix, turns_to_upright
from bcn.data.framing import NO_EDGES, intersect, random_framing
from bcn.data.store import Dataset

Sample = dict[str, np.ndarray]

WHOLE_CROP = np.array([0.0, 0.0, 1.0])
LEAST_SOURCE_PX = 50
# Prediction turns people upright, but must first see which way up they are.
UPRIGHT_SHARE = 0.85
# Photographs teach front from back by the face alone, and clinical video hides it.
HIDDEN_FACE_SHARE = 0.3
GUESSED_WEIGHT = 0.3
STRAY_PATCHES, BY_BOX_SHARE = 1.0, 0.25

SHOULDERS, HIPS = SKELETON.indices("shoulder"), SKELETON.indices("hip")
FACE = SKELETON.indices("nose", "head")
# How far from the middle of the hips to that of the shoulders they lie in rendered people.
ALONG_TRUNK = {SKELETON.index("spine"): 0.52, SKELETON.index("thorax"): 1.19}
LOWER_BODY = (SKELETON.indices("ankle"), SKELETON.indices("knee"), [*HIPS, PELVIS])


def stored_crop(dataset: Dataset, index: int, size_px: int) -> Sample:
    """The crop as it was stored. All samples hold, with NaN replaced by 0:

    images: uint8 [size_px, size_px, 3].
    person: 1, or 0 for an empty scene.
    pose_2d, weight_2d: [17, 2] as shares of the crop; [17], 0 where a joint is not labelled.
    pose_3d_mm, has_3d: [17, 3] in camera axes; [17].
    in_view, knows_view: [17], whether a joint is in crop and picture, and whether that is known.
    """
    row = dataset.labels[index]
    edges = intersect(row["picture_edges"], crop.edges_of(WHOLE_CROP))
    image = dataset.images([index], size_px)[0]
    labels = row["pose_2d"], row["has_2d"], crop.within(row["pose_2d"], edges)
    return _sample(image, row, *labels, row["pose_camera_mm"])


def fresh_crop(dataset: Dataset, index: int, size_px: int, rng: np.random.Generator) -> Sample:
    """As `stored_crop`. A sample with no surroundings keeps its framing."""
    row = dataset.labels[index]
    source, span = dataset.surroundings(index)
    pose_2d, weight_2d = with_trunk(row["pose_2d"])
    stored = intersect(row["picture_edges"], 0.5 + span * np.array([-0.5, -0.5, 0.5, 0.5]))
    in_picture = crop.within(pose_2d, stored)

    turns: float = turns_to_upright(np.where(in_picture[:, None], pose_2d, np.nan))
    if rng.random() > UPRIGHT_SHARE:
        turns = int(rng.integers(4))
    if span > 1 and rng.random() < 0.5:
        turns += rng.normal(0, 0.17)
    mirrored = rng.random() < 0.5
    motion = turn_matrix(turns, mirrored)

    def moved(points: np.ndarray) -> np.ndarray:
        return (points - 0.5) @ motion[:2, :2].T + 0.5

    window, edges = WHOLE_CROP, NO_EDGES
    if span > 1:
        outline = np.vstack([crop.along_bones(pose_2d), box_sides(row["box"])])
        outline[~crop.within(outline, stored)] = np.nan
        least_side = LEAST_SOURCE_PX / row["window_px"][2:]
        cutting = 0.8 * np.mean(in_picture) ** 2  # those who are cut already need no more of it
        (window,), (edges,) = random_framing(moved(outline)[None], edges, rng, least_side, cutting)
    pose_2d = crop.to_crop(moved(pose_2d), window)
    edges = crop.to_crop(edges.reshape(2, 2), window).ravel().clip(0, 1)

    corners = crop.to_crop(moved(0.5 + span * (np.eye(3, 2, -1) - 0.5)), window)
    image = recolour(_warp(source, corners, size_px), rng)
    if rng.random() < HIDDEN_FACE_SHARE:
        hide_face(image, size_px * pose_2d, rng)
    left, top, right, bottom = np.rint(size_px * edges).astype(int)
    image[:top] = image[bottom:] = image[:, :left] = image[:, right:] = 0
    in_view = in_picture & crop.within(pose_2d, edges)
    sample = _sample(image, row, pose_2d, weight_2d, in_view, row["pose_camera_mm"] @ motion.T)
    for name in set(sample) - {"images", "person"} if mirrored else ():
        sample[name] = sample[name][SKELETON.mirror]
    return sample


def _sample(
    image: np.ndarray,
    row: np.ndarray,
    pose_2d: np.ndarray,
    weight_2d: np.ndarray,
    in_view: np.ndarray,
    pose_3d_mm: np.ndarray,
) -> Sample:
    labels = {
        "person": row["person"],
        "pose_2d": pose_2d,
        "weight_2d": weight_2d,
        "pose_3d_mm": pose_3d_mm,
        "has_3d": np.isfinite(pose_3d_mm).all(axis=-1),
        "in_view": in_view,
        "knows_view": (weight_2d > 0) | _below_the_picture(row),
    }
    return {"images": image} | {
        name: np.nan_to_num(np.asarray(value, np.float32)) for name, value in labels.items()
    }


def with_trunk(pose_2d: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Guesses the spine and thorax, which 2D sets lack, and gives each joint's weight too."""
    pose_2d, weights = pose_2d.astype(float), np.isfinite(pose_2d[:, 0]).astype(float)
    hips, shoulders = pose_2d[HIPS].mean(axis=0), pose_2d[SHOULDERS].mean(axis=0)
    for joint, share in ALONG_TRUNK.items():
        if not weights[joint] and np.isfinite(hips + shoulders).all():
            pose_2d[joint], weights[joint] = hips + share * (shoulders - hips), GUESSED_WEIGHT
    return pose_2d, weights


def _below_the_picture(row: np.ndarray) -> np.ndarray:
    """bool [17]: the unlabelled lower body of someone whose box reaches the picture's bottom."""
    below = np.zeros(len(SKELETON), bool)
    if row["box"][1] + 1.03 * row["box"][3] > row["picture_edges"][3]:
        for joints in LOWER_BODY:
            if row["has_2d"][joints].any():
                break
            below[joints] = True
    return below


def box_sides(box: np.ndarray) -> np.ndarray:
    """[4, 2], a little inside the middle of each side, as joints are inside the body's outline."""
    return box[:2] + box[2:] * (0.5 + 0.44 * np.array([[-1, 0], [1, 0], [0, -1], [0, 1]]))


def _warp(source: np.ndarray, corners: np.ndarray, size_px: int) -> np.ndarray:
    """Puts a square's top left, top right and bottom left at `corners` [3, 2] of the crop."""
    side_px = round(size_px * float(np.linalg.norm(corners[1] - corners[0])))
    if len(source) > 1.5 * side_px:
        source = cv2.resize(source, (side_px, side_px), interpolation=cv2.INTER_AREA)
    # OpenCV puts whole numbers at pixel centres.
    ends = len(source) * np.eye(3, 2, -1) - 0.5, size_px * corners - 0.5
    matrix = cv2.getAffineTransform(*(end.astype(np.float32) for end in ends))
    return cv2.warpAffine(source, matrix, (size_px, size_px))


def recolour(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    saturation = 0 if rng.random() < 0.04 else rng.uniform(0.6, 1.3)
    gains = rng.uniform(0.7, 1.25) * rng.normal(1, 0.04, (3, 1))
    return cv2.transform(image, gains * (saturation * np.eye(3) + (1 - saturation) / 3))


def hide_face(image: np.ndarray, pose_2d_px: np.ndarray, rng: np.random.Generator) -> None:
    hips, shoulders = pose_2d_px[HIPS].mean(axis=0), pose_2d_px[SHOULDERS].mean(axis=0)
    face = pose_2d_px[FACE][np.isfinite(pose_2d_px[FACE, 0])]
    # The back of a head is hidden too, or a hidden face would show which way someone faces.
    centre = (
        0.9 * face.mean(axis=0) + 0.1 * shoulders if len(face) else 1.4 * shoulders - 0.4 * hips
    )
    radius_px = rng.uniform(0.4, 0.7) * np.linalg.norm(centre - shoulders)
    if not 2 < radius_px < len(image):
        return
    (left, top), (right, bottom) = (
        np.array([centre - radius_px, centre + radius_px]).clip(0).astype(int)
    )
    region = image[top:bottom, left:right]
    if region.size:
        coarse = cv2.resize(region, (int(rng.integers(2, 6)),) * 2, interpolation=cv2.INTER_AREA)
        method = int(rng.choice([cv2.INTER_NEAREST, cv2.INTER_LINEAR]))
        region[:] = cv2.resize(coarse, region.shape[1::-1], interpolation=method)


def stack(samples: Sequence[Sample]) -> Sample:
    return {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}


def patches_near_people(
    batch: Sample, grid: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """int32 [N, count] of the grid x grid patches: about the joints or their box, and at random.

    The joints are displaced first, or a network would read the pose from the choice of patches.
    """
    pose_2d = np.where(batch["weight_2d"][..., None] > 0, batch["pose_2d"], np.nan)
    amounts = rng.random((3, len(pose_2d), 1))
    pose_2d += STRAY_PATCHES / grid * amounts[0, ..., None] * rng.normal(size=pose_2d.shape)
    to_bones = crop.patch_distances(crop.along_bones(pose_2d), grid)
    centres = crop.patch_centres(grid)
    low, high = (bound.reduce(pose_2d, axis=1, keepdims=True) for bound in (np.fmin, np.fmax))
    to_box = grid * np.maximum(low - centres, centres - high).max(axis=-1)
    distances = np.where(amounts[1] < BY_BOX_SHARE, np.maximum(to_box, 0) + to_bones / 4, to_bones)
    distances = np.fmin(distances, grid) + rng.normal(0, 0.3, distances.shape)
    distances[rng.random(distances.shape) < 0.1 * amounts[2] ** 2] = 0
    return np.sort(np.argsort(distances, axis=1)[:, :count], axis=1).astype(np.int32)
