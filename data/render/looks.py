"""Random people: build, skin, hair and clothes. Heights are the body's rest y, in m."""

import numpy as np

from bcn.data.mixtures import either
from bcn.data.motion.rig import RIG
from bcn.data.render.body import SHAPES

Arrays = dict[str, np.ndarray]

SKIN_TONES = np.array([[0.84, 0.67, 0.59], [0.68, 0.48, 0.36], [0.25, 0.16, 0.11]])
HAIR_COLOURS = np.array([[0.04, 0.03, 0.03], [0.2, 0.12, 0.07], [0.65, 0.5, 0.3], [0.6, 0.6, 0.6]])
# Mean and deviation. The mesh's upper arm is 255 mm, where adults of its height have about 280.
BONE_STRETCH = {"arm": (1.12, 0.045), "forearm": (1.02, 0.04), "collar": (1, 0.07)}
BONE_STRETCH |= {"thigh": (1.02, 0.035), "shin": (0.99, 0.035), "chest": (1, 0.04)}
BONE_STRETCH |= {"waist": (1.03, 0.08), "neck": (1, 0.1)}
ABSENT_M = 2.0  # a hem this high leaves nothing of its garment


def random_colours(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """RGB [*shape, 3] in [0, 1], as often dark, pale or dull as real things are."""
    brightness = rng.beta(0.8, 0.8, (*shape, 1)) * 0.92 + 0.04
    saturation = rng.beta(0.6, 0.9, (*shape, 1))
    hue = rng.random((*shape, 3))
    hue = (hue - hue.min(-1, keepdims=True)) / np.ptp(hue, axis=-1, keepdims=True)
    return brightness * (1 - saturation * hue)


def random_people(rng: np.random.Generator, count: int) -> Arrays:
    """What stays the same from day to day. "build" holds the amount of each of `body.SHAPES`."""
    male = rng.beta(0.4, 0.4, count)
    weight = rng.normal(0.15, 0.6, count).clip(-1, 1.8)
    muscle = rng.uniform(-0.2, 1.1, count)
    darkness = 2 * rng.beta(1.0, 1.7, count)
    skin = np.stack([np.interp(darkness, range(3), tones) for tones in SKIN_TONES.T], axis=-1)
    hair = HAIR_COLOURS[rng.choice(4, count, p=[0.4, 0.35, 0.18, 0.07])]
    long_hair = rng.random(count) > 0.45 + 0.5 * male
    return {
        "build": np.column_stack([1 - male, male, weight.clip(0), (-weight).clip(0), muscle]),
        "scale": rng.normal(1.08 - 0.055 * male, 0.03),
        "skin": skin * rng.normal(1, 0.025, (count, 3)),
        "hair": hair * rng.uniform(0.7, 1.3, (count, 1)),
        "hairline_m": either(rng, count, (9, 0.765, 0.8), (1, 0.82, 0.95)),
        "hair_end_m": np.where(long_hair, rng.uniform(0.35, 0.68, count), ABSENT_M),
    }


def random_proportions(rng: np.random.Generator, count: int) -> np.ndarray:
    """[count, 19]: how far each bone of the mesh is stretched, the same on both sides."""
    stretch = {name: rng.normal(*usual, count) for name, usual in BONE_STRETCH.items()}
    return np.column_stack(
        [stretch.get(bone.rpartition("_")[2], np.ones(count)) for bone in RIG.joints]
    )


def random_outfits(rng: np.random.Generator, people: Arrays) -> Arrays:
    """Clothes. Of the pairs [count, 2, ...], the first is the top and the second the bottom."""
    count = len(people["build"])
    bare_chested = (people["build"][:, SHAPES.index("male")] > 0.8) & (rng.random(count) < 0.25)

    def mixture(*options: tuple[float, float, float]) -> np.ndarray:
        return either(rng, count, *options)

    cloth = random_colours(rng, count, 2)
    cloth[:, 1] *= mixture((1, 0.25, 0.6), (1, 1, 1))[:, None]
    cloth[:, 1] = np.where(rng.random((count, 1)) < 0.12, cloth[:, 0], cloth[:, 1])
    sleeve = mixture((2.5, -0.5, -0.3), (4, 0.15, 0.5), (3.5, 0.7, 1.0))
    cuff_m = mixture((1, -0.08, 0.0), (4, -0.38, -0.1), (1, -0.6, -0.4), (5, -0.76, -0.7))
    return {
        "cloth": cloth,
        "trim": random_colours(rng, count, 2),
        "pattern": rng.choice(5, (count, 2), p=[0.58, 0.08, 0.1, 0.16, 0.08]),
        "pattern_waves_per_m": rng.uniform(3, 22, (count, 2)),
        "pattern_slant": rng.choice([0, 1, 0.5], (count, 2), p=[0.55, 0.35, 0.1]),
        "looseness_m": 0.002 + 0.03 * rng.beta(1, 2.2, (count, 2)),
        "sleeve": sleeve,
        "strap_m": np.where(sleeve < 0, rng.uniform(0.1, 0.17, count), 1.0),
        "neckline_m": mixture((3, 0.52, 0.58), (1, 0.43, 0.52)),
        "top_hem_m": np.where(bare_chested, ABSENT_M, mixture((8, -0.03, 0.15), (1, 0.22, 0.3))),
        "waist_m": rng.uniform(0.11, 0.19, count),
        "cuff_m": cuff_m,
        "skirt_hem_m": mixture((1, -0.42, -0.12), (11, ABSENT_M, ABSENT_M)),
        "shoes": random_colours(rng, count),
        "shoe_top_m": mixture((6, -0.76, -0.7), (1.5, -0.7, -0.4), (1.5, -1, -1)),
        "extras": random_colours(rng, count),
        "hat_brim_m": mixture((1, 0.745, 0.79), (5, ABSENT_M, ABSENT_M)),
        "face_cover_m": mixture((1, 0.69, 0.75), (8, 0, 0)),
        "leg_band_m": mixture((1, -0.65, -0.15), (4, ABSENT_M, ABSENT_M)),
        "arm_band": mixture((1, 0.3, 1.25), (3, 9, 9)),
        "fold_phases": rng.uniform(0, 2 * np.pi, (count, 4)),
    }


def random_lights(rng: np.random.Generator, count: int) -> Arrays:
    """One light, mostly from above and in front (camera axes), plus ambient light."""
    towards = rng.normal([0, -0.8, -0.55], [0.65, 0.35, 0.5], (count, 3))
    ambient = rng.uniform(0.3, 0.9, count)
    return {
        "light": towards / np.linalg.norm(towards, axis=1, keepdims=True),
        "ambient": ambient,
        "diffuse": (1.25 - ambient) * rng.uniform(0.6, 1.3, count),
        "gloss": 0.25 * rng.beta(1, 3, count),
    }
