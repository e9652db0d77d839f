"""Images of people with known identities, for `benchmarks.reid`."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from bcn.body import crop
from bcn.data.motion.activities import ordinary
from bcn.data.render import looks, scenery
from bcn.data.render.backgrounds import random_backgrounds
from bcn.data.render.renderer import Renderer
from bcn.data.render.staging import Staged
from bcn.data.viewpoints import camera_rotation
from bcn.media.images import read_image
from benchmarks.everyone import is_wanted
from benchmarks.photos import read_people

PEOPLE_PER_SCENE, VIEWS_PER_PERSON, IMAGE_PX = 5, 6, 224
# The images of one scene: uint8 RGB [H, W, 3], box_xywh [4] and the person's index in the scene.
Scene = list[tuple[np.ndarray, np.ndarray, int]]


def render_scenes(backgrounds: Sequence[np.ndarray], scene_count: int) -> Iterator[Scene]:
    """Render people who share a background, light and camera, in random postures and headings."""
    rng, renderer = np.random.default_rng(0), Renderer(IMAGE_PX)
    count = VIEWS_PER_PERSON
    for _ in range(scene_count):
        background = backgrounds[rng.integers(len(backgrounds))]
        shared = looks.random_lights(rng, 1) | scenery.random_camera_effects(rng, 1, IMAGE_PX)
        pitch_deg, scene = np.full(count, rng.uniform(0, 25)), []
        for identity in range(PEOPLE_PER_SCENE):
            body = looks.random_people(rng, 1) | {"stretch": looks.random_proportions(rng, 1)}
            constant = body | looks.random_outfits(rng, body) | shared
            inputs = scenery.plain_scenery(count, IMAGE_PX)
            inputs |= {name: values.repeat(count, axis=0) for name, values in constant.items()}
            inputs |= random_backgrounds([background], count, IMAGE_PX, rng)
            inputs["gain"] *= rng.lognormal(0, 0.1, (count, 1))
            rotation = camera_rotation(rng.normal(0, 70, count), pitch_deg, np.zeros(count))
            staged = Staged.of(
                ordinary(rng, count), inputs, rotation, np.tile([0, 0, 4.0], (count, 1))
            )
            geometry, labels = staged.seen_through(
                crop.window_around(crop.box_around(staged.rays), 1.4)
            )
            boxes_xywh = crop.box_around(IMAGE_PX * labels["pose_2d"])
            images = renderer.render(inputs | geometry)
            scene += [(*pair, identity) for pair in zip(images, boxes_xywh, strict=True)]
        yield scene


def read_scenes(labels_path: Path, scene_count: int) -> Iterator[Scene]:
    """Read the first COCO photographs that show several large people, each of them once."""
    people = sorted(filter(is_wanted, read_people(labels_path)), key=lambda person: person["path"])
    groups = (list(group) for _, group in groupby(people, lambda person: person["path"]))
    for group in islice((group for group in groups if len(group) > 1), scene_count):
        image = read_image(group[0]["path"])
        yield [(image, np.array(person["bbox"]), index) for index, person in enumerate(group)]
