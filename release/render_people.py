"""Renders people with 27 keypoints into shards. Several processes may run, each with its own seed.

python -m release.render_people DATA_DIRECTORY SEED SHARD_COUNT [--images N] [--validation]

DATA_DIRECTORY holds the shards of empty scenes, and the motion from `release.initialize`.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from bcn.body import crop
from bcn.body.skeleton import JOINT_COUNT
from bcn.data.motion.library import PoseLibrary
from bcn.data.render.batches import CLOSE_UP_M, CLOSE_UP_ZOOM
from bcn.data.render.body import load_body
from bcn.data.render.renderer import Renderer
from bcn.data.render.wild import random_bodies, random_shot
from release.shards import RENDER_PX, Shard, create_people, encode_jpeg

MOTION_FILE = "motion.npy"
BATCHES_PER_CHUNK = 16
BACKGROUND_COUNT = 2000


def load_pose_library(data_directory: Path, rng: np.random.Generator) -> PoseLibrary:
    return PoseLibrary(np.load(data_directory / MOTION_FILE).astype(np.float32), rng)


def sample_keypoints_mm(library: PoseLibrary, rng: np.random.Generator, count: int) -> np.ndarray:
    """Returns poses [count, 27, 3] from the pelvis, with y up, on random bodies."""
    poses, bodies = library.draw(rng, count), random_bodies(rng, count)
    poses[:, 0] *= bodies["scale"][:, None, None]
    bones, joints_m = load_body().pose(poses, bodies["build"], bodies["stretch"])
    surface_m = load_body().locate_surface_keypoints(bones, bodies["build"])
    return 1000 * np.concatenate([joints_m, surface_m], axis=1)


def label_scenes(scene: dict[str, np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Returns the `PERSON` records for the result of `random_shot`."""
    surface_m = load_body().locate_surface_keypoints(scene["bones"], scene["build"])
    pose_m = np.concatenate([labels["pose_camera_mm"] / 1000, surface_m], axis=1)
    camera_m = pose_m + scene["pelvis_m"][:, None]
    focal_px, centre_px = np.split(RENDER_PX * scene["intrinsics"][:, None], [1], axis=-1)
    points_px = focal_px * camera_m[..., :2] / camera_m[..., 2:] + centre_px
    people = create_people(len(labels))
    people["person"], people["pose_3d_mm"] = labels["person"], 1000 * pose_m
    people["bounds_xyxy_px"] = RENDER_PX * labels["picture_edges"].clip(0, 1)
    people["points_px"], people["weight_2d"], people["depth_weight"] = points_px, 1, 1
    people["in_image"] = crop.within(points_px, people["bounds_xyxy_px"])
    people["depth_px"] = RENDER_PX * pose_m[..., 2] / scene["crop_m"][:, None]
    assert np.allclose(points_px[:, :JOINT_COUNT], RENDER_PX * labels["pose_2d"], atol=0.1)
    return people


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("seed", type=int)
    parser.add_argument("shard_count", type=int)
    parser.add_argument("--images", type=int, default=4096, help="in each shard")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--validation", action="store_true", help="use the held-out motion")
    args = parser.parse_args()
    cv2.setNumThreads(0)
    rng = np.random.default_rng(args.seed)
    output_directory = args.data_directory / ("validation" if args.validation else "")
    library = load_pose_library(output_directory, rng)
    scenes = Shard.load(args.data_directory / "empty-0.npz")
    indices = rng.permutation(len(scenes.sizes_px))[: min(BACKGROUND_COUNT, args.images)]
    backgrounds = list(map(scenes.decode_image, indices))
    renderers = {False: Renderer(RENDER_PX), True: Renderer(RENDER_PX, CLOSE_UP_ZOOM)}
    chunk_size = min(args.images, BATCHES_PER_CHUNK * args.batch_size)
    for shard_index in range(args.shard_count):
        entries: list[tuple[bytes, np.ndarray, np.ndarray]] = []
        while len(entries) < args.images:
            scene, labels = random_shot(library.draw(rng, chunk_size), backgrounds, RENDER_PX, rng)
            people = label_scenes(scene, labels)
            for indices in np.arange(chunk_size).reshape(-1, args.batch_size):
                batch = {name: values[indices] for name, values in scene.items()}
                images = renderers[bool(batch["crop_m"].min() < CLOSE_UP_M)].render(batch)
                for index, image in zip(indices, images, strict=True):
                    # A photograph has no aliased outlines, by which a network could tell a render.
                    smooth = cv2.GaussianBlur(image, (3, 3), rng.uniform(0.4, 0.8))
                    jpeg = encode_jpeg(smooth, int(rng.integers(50, 92)))
                    entries.append((jpeg, np.full(2, RENDER_PX), people[[index]]))
        Shard.from_images(entries).save(output_directory / f"render-{args.seed}-{shard_index}.npz")


if __name__ == "__main__":
    main()
