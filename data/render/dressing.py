"""Clothes and colour on the body's surface.

A *place* is `Body.tailoring`'s five numbers for N surface points of each of B people: five tensors
[B or 1, N]. A *look* is the arrays of `looks`, with B first. Colours are [B, 3, N].
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from keras import ops

from bcn.data.render.body import PARTS
from bcn.data.render.raster import Tensor

SKIRT, HAIR = PARTS.index("skirt"), PARTS.index("hair")
PLAIN, STRIPES, PRINT, LOGO, TWO_TONE = range(5)

Look = Mapping[str, Tensor]


class Cover(NamedTuple):
    """What each surface point is under: booleans [B, N]."""

    top: Tensor
    bottom: Tensor
    shoes: Tensor
    hair: Tensor


def cover(place: Sequence[Tensor], look: Look) -> Cover:
    x, y, z, reach, part = place
    on_arm = reach > -0.5
    trunk = ~on_arm & (part < SKIRT - 0.5)

    def value(name: str) -> Tensor:
        return look[name][:, None]

    neckline = ops.minimum(value("neckline_m") + 14 * x * x + 0.8 * ops.relu(0.03 - z), 0.6)
    under_straps = (ops.abs(x) < value("strap_m")) | (y < 0.42)
    bodice = trunk & (y > value("top_hem_m")) & (y < neckline) & under_straps
    sleeves = on_arm & (reach < value("sleeve")) & (value("top_hem_m") < 1)
    trousers = trunk & (y < value("waist_m")) & (y > value("cuff_m"))
    hairline = value("hairline_m") - 1.25 * ops.clip(0.115 - z, 0, 0.11)
    return Cover(
        top=bodice | sleeves,
        bottom=(trousers & ~bodice) | (ops.abs(part - SKIRT) < 0.5),
        shoes=trunk & (y < value("shoe_top_m")) & ~trousers,
        hair=(trunk & (y > hairline)) | (part > HAIR - 0.5),
    )


def is_shown(y: Tensor, part: Tensor, look: Look) -> Tensor:
    """Hides the skirt and the long hair below their ends: [N, B], for `y` and `part` [N, 1]."""
    end_m = ops.where(part > HAIR - 0.5, look["hair_end_m"], look["skirt_hem_m"])
    return (part < SKIRT - 0.5) | (y > end_m)


def thickness_m(place: Sequence[Tensor], look: Look) -> Tensor:
    """How far clothes and hair stand off the skin: [B, N]."""
    top, bottom, shoes, hair = (ops.cast(mask, "float32") for mask in cover(place, look))
    cloth_m = top * look["looseness_m"][:, :1] + bottom * look["looseness_m"][:, 1:]
    return cloth_m * (1 + 0.45 * _folds(place, look, 0.45)) + 0.011 * shoes + 0.009 * hair


def _wave(radians: Tensor) -> Tensor:
    """A sine made of parabolas. XLA does not vectorise the real one on a CPU."""
    turns = radians * (0.5 / math.pi)
    centred = turns - ops.floor(turns) - 0.5
    return centred * (16 * ops.abs(centred) - 8)


def _folds(place: Sequence[Tensor], look: Look, fineness: float) -> Tensor:
    """Irregular waves in [-1, 1]."""
    x, y, z = (fineness * axis for axis in place[:3])
    a, b, c, d = (look["fold_phases"][:, index, None] for index in range(4))
    across = _wave(75 * y + 45 * _wave(d) * x + 2.5 * _wave(31 * x + 23 * z + a) + b)
    return across * _wave(47 * x + 38 * z - 19 * y + c)


def _paint(colour: Tensor, where: Tensor, paint: Tensor) -> Tensor:
    paint = paint if len(paint.shape) == 3 else paint[..., None]
    return ops.where(where[:, None], paint, colour)


def _cloth(place: Sequence[Tensor], look: Look, garment: int, prints: Tensor) -> Tensor:
    x, y, z, reach, _ = place
    pattern, slant, waves = (
        look[name][:, garment, None] for name in ("pattern", "pattern_slant", "pattern_waves_per_m")
    )
    stripe = _wave(2 * math.pi * waves * (y * (1 - slant) + x * slant)) > 0.2
    panel = (reach > -0.5) | (ops.abs(z - 0.02) < 0.02)
    chest = (ops.abs(x) < 0.1) & (ops.abs(y - 0.37) < 0.4 / waves + 0.02)
    lettering = chest & (_wave(260 * x + 3 * _wave(170 * y)) > 0)
    trimmed = (pattern == STRIPES) & stripe | (pattern == TWO_TONE) & panel
    trimmed = trimmed | (pattern == LOGO) & lettering
    colour = _paint(look["cloth"][:, garment, :, None], trimmed, look["trim"][:, garment])
    return _paint(colour, pattern == PRINT, prints)


def albedo(place: Sequence[Tensor], covered: Cover, look: Look, prints: Tensor) -> Tensor:
    """The unlit colour [B, 3, N]. `prints` [B, 3, N] is the pattern of printed cloth."""
    x, y, z, reach, _ = place
    folds = _folds(place, look, 1.0)

    def face_patch(x_m: float, y_m: float, half_width_m: float, half_height_m: float) -> Tensor:
        across, up = (ops.abs(x) - x_m) / half_width_m, (y - y_m) / half_height_m
        return (across * across + up * up < 1) & (z > 0.1)

    lips = look["skin"] * ops.array([0.8, 0.55, 0.55])
    colour = look["skin"][..., None] * (1 + 0.04 * folds[:, None])
    colour = _paint(colour, face_patch(0, 0.661, 0.024, 0.008), lips)
    colour = _paint(colour, face_patch(0.031, 0.728, 0.015, 0.007), 0.25 * look["skin"])
    colour = _paint(colour, face_patch(0.033, 0.748, 0.023, 0.004), look["hair"])
    masked = (y > 0.615) & (y < look["face_cover_m"][:, None]) & (z > 0.085)
    leg_band = (ops.abs(y - look["leg_band_m"][:, None]) < 0.04) & (reach < -0.5)
    arm_band = ops.abs(reach - look["arm_band"][:, None]) < 0.07
    colour = _paint(colour, masked | leg_band | arm_band, look["extras"])
    strands = 1 + 0.25 * _wave(330 * x + 9 * folds)
    colour = _paint(colour, covered.hair, look["hair"][..., None] * strands[:, None])
    colour = _paint(colour, y > look["hat_brim_m"][:, None], look["trim"][:, 1])
    colour = _paint(colour, covered.shoes, look["shoes"])
    colour = _paint(colour, covered.shoes & (y < -0.8), look["trim"][:, 1])
    for garment, worn in enumerate((covered.top, covered.bottom)):
        creases = folds * ops.abs(folds) * (0.06 + 11 * look["looseness_m"][:, garment, None])
        cloth = _cloth(place, look, garment, prints)
        colour = _paint(colour, worn, cloth + (cloth + 0.08) * creases[:, None])
    return colour
