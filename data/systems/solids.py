"""Procedural shapes after household objects, each of random proportions and slightly dented.

A surface is a grid of vertices [rings, around, 3] whose rings are stacked along z.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from bcn.data.systems.meshes import Mesh, to_unit_sphere

_RINGS, _AROUND = 17, 25
_ALONG = np.linspace(0, 1, _RINGS)
_ANGLES = np.linspace(0, 2 * np.pi, _AROUND)


def _power(values: np.ndarray, exponent: float) -> np.ndarray:
    return np.sign(values) * np.abs(values) ** exponent


def _lathe(radii: np.ndarray, heights: np.ndarray, roundness: float = 1.0) -> np.ndarray:
    """Rings that are circles at `roundness` 1, and approach squares towards 0."""
    x, y = (np.outer(radii, _power(wave(_ANGLES), roundness)) for wave in (np.cos, np.sin))
    return np.stack([x, y, np.broadcast_to(heights[:, None], x.shape)], axis=-1)


def _block(half_sizes: np.ndarray | list[float], ends: float, sides: float) -> np.ndarray:
    """A superellipsoid: a ball at roundness (1, 1), a can near (0, 1) and a box near (0, 0)."""
    polar = np.pi * _ALONG
    return _lathe(_power(np.sin(polar), ends), _power(np.cos(polar), ends), sides) * half_sizes


def _any_block(rng: Generator, half_sizes: np.ndarray | list[float]) -> np.ndarray:
    return _block(half_sizes, *rng.uniform(0.1, 1.0, 2))


def _profile(rng: Generator, low: float, high: float, knots: int = 5) -> np.ndarray:
    return np.interp(_ALONG, np.linspace(0, 1, knots), rng.uniform(low, high, knots))


def _rod(rng: Generator, width: float, thickness: float, bend: float) -> np.ndarray:
    """From z = -1 to 1, swelling and bending at random."""
    closed = np.sin(np.pi * _ALONG).clip(0) ** 0.15
    rod = _lathe(closed * _profile(rng, 0.3, 1), -np.cos(np.pi * _ALONG), rng.uniform(0.4, 1))
    rod *= [width, thickness, 1]
    rod[..., 1] += bend * np.polyval(rng.normal(size=4) * [0.6, 1, 0, 0], rod[..., 2])
    return rod


def _arc(radius: float, tube: float, span: float) -> np.ndarray:
    """Part of a ring in the x-z plane, bulging towards +x."""
    angles = span * (_ALONG[:, None] - 0.5)
    x, y, _ = np.moveaxis(_lathe(np.full(_RINGS, tube), _ALONG), -1, 0)
    return np.stack([(radius + x) * np.cos(angles), y, (radius + x) * np.sin(angles)], axis=-1)


def _vessel(rng: Generator, height: float, base: float) -> np.ndarray:
    """Open at the top, where its radius is 1, with an inner and an outer wall."""
    rise = np.linspace(0, 1, _RINGS // 2)
    radii = np.r_[0, base + (1 - base) * rise ** rng.uniform(0.4, 1.2)]
    heights, wall = np.r_[0, rise * height], rng.uniform(0.03, 0.12)
    inner = np.maximum(heights, wall + rng.uniform(0, 0.3) * height * (rng.random() < 0.3))
    return _lathe(np.r_[radii, (1 - wall) * radii[::-1]], np.r_[heights, inner[::-1]])


def _ball(rng: Generator) -> list[np.ndarray]:
    spread = 10 ** rng.uniform(-2.5, -0.8)
    ball = _block(np.exp(rng.normal(0, spread, 3)), 1, 1)
    ball[..., :2] *= 1 + rng.normal(0, spread) * ball[..., 2:]
    return [ball]


def _box(rng: Generator) -> list[np.ndarray]:
    sizes = rng.uniform(rng.choice([0.15, 0.15, 0.9]), 1, 3)
    return [_block(sizes, *rng.uniform(0.05, 0.35, 2))]


def _can(rng: Generator) -> list[np.ndarray]:
    return [_block([1, 1, np.exp(rng.uniform(-1.2, 1.2))], rng.uniform(0.05, 0.3), 1)]


def _bottle(rng: Generator) -> list[np.ndarray]:
    radii = _profile(rng, 0.7, 1) * np.interp(_ALONG, [rng.uniform(0.3, 0.8), 0.9], [1, 0.35])
    heights = np.r_[0, _ALONG, 1] * rng.uniform(2, 6)
    bottle = _lathe(np.r_[0, radii, 0], heights, rng.uniform(0.5, 1))
    return [bottle * [1, min(1, rng.uniform(0.5, 1.3)), 1]]


def _cup(rng: Generator) -> list[np.ndarray]:
    return [_vessel(rng, rng.uniform(1.2, 2.6), rng.uniform(0.6, 1))]


def _bowl(rng: Generator) -> list[np.ndarray]:
    return [_vessel(rng, rng.uniform(0.1, 1), rng.uniform(0.3, 0.8))]


def _mug(rng: Generator) -> list[np.ndarray]:
    height = rng.uniform(1.5, 3.5)
    handle = _arc(height * rng.uniform(0.2, 0.35), rng.uniform(0.07, 0.16), 1.1 * np.pi)
    centre = np.array([1, 0, height * rng.uniform(0.45, 0.65)])
    return [_vessel(rng, height, rng.uniform(0.8, 1)), handle + centre]


def _pan(rng: Generator) -> list[np.ndarray]:
    height, length = rng.uniform(0.2, 0.8), rng.uniform(0.4, 1)
    handle = _rod(rng, 0.2, 0.1, 0.05)[..., [2, 0, 1]] * [length, 1, 1] + [1 + length, 0, height]
    return [_vessel(rng, height, rng.uniform(0.6, 1)), handle]


def _utensil(rng: Generator) -> list[np.ndarray]:
    width = rng.uniform(0.06, 0.35)
    return [_rod(rng, width, rng.uniform(0.02, width), rng.uniform(0, 0.25))]


def _tool(rng: Generator) -> list[np.ndarray]:
    width = rng.uniform(0.07, 0.3)
    head = _any_block(rng, [rng.uniform(0.15, 0.8), width, width * rng.uniform(0.6, 1.5)])
    head[..., 1:] *= 1 + rng.uniform(0, 0.6) * head[..., :1] / np.abs(head[..., 0]).max()
    centre = np.array([rng.uniform(0, 0.3), 0, 1])
    return [_rod(rng, width, width * rng.uniform(0.4, 1), 0.04), head + centre]


def _tongs(rng: Generator) -> list[np.ndarray]:
    arm = _rod(rng, rng.uniform(0.05, 0.25), rng.uniform(0.08, 0.25), 0.12)
    arm[..., 1] += rng.uniform(0.1, 0.5) * (arm[..., 2] + rng.uniform(0, 1))
    return [arm, arm * [1, -rng.uniform(0.7, 1), rng.uniform(0.8, 1)]]


def _assembly(rng: Generator) -> list[np.ndarray]:
    body = _any_block(rng, rng.uniform(0.2, 1, 3))
    pieces, is_square = [body], rng.random() < 0.6
    for anchor in rng.choice(body.reshape(-1, 3), rng.integers(1, 5)):
        piece = _any_block(rng, rng.uniform(0.08, 0.6, 3))
        turn = np.eye(3) if is_square else Rotation.from_quat(rng.normal(size=4)).as_matrix()
        pieces.append(piece @ turn + anchor)
    return pieces


FAMILIES: dict[str, Callable[[Generator], list[np.ndarray]]] = {
    "assembly": _assembly,
    "tool": _tool,
    "mug": _mug,
    "utensil": _utensil,
    "tongs": _tongs,
    "pan": _pan,
    "bottle": _bottle,
    "cup": _cup,
    "bowl": _bowl,
    "box": _box,
    "can": _can,
    "ball": _ball,
}


def _mesh(surfaces: list[np.ndarray]) -> Mesh:
    triangles, first = [], 0
    for surface in surfaces:
        index = first + np.arange(surface[..., 0].size).reshape(surface.shape[:2])
        for corner in (index[:-1, 1:], index[1:, :-1]):
            triangles.append(np.stack([index[:-1, :-1], index[1:, 1:], corner], -1).reshape(-1, 3))
        first += index.size
    vertices = np.concatenate([surface.reshape(-1, 3) for surface in surfaces])
    return Mesh(vertices, np.concatenate(triangles))


def random_solid(family: str, points: int, rng: Generator) -> np.ndarray:
    """Float32 points [points, 3] on a new shape of the family, inside the unit sphere."""
    cloud = to_unit_sphere(_mesh(FAMILIES[family](rng)).sample(points, rng))
    waves = np.sin(
        cloud @ rng.normal(0, 2, (3, 6)).astype(np.float32)
        + rng.uniform(0, 7, 6).astype(np.float32)
    )
    return to_unit_sphere(cloud + waves @ rng.normal(0, 10 ** rng.uniform(-3.3, -2), (6, 3)))


# Balls, cans and cups have no one right pose to learn, so here they are rare.
VARIED_FAMILIES = (*FAMILIES, *["assembly", "tool", "utensil", "tongs"] * 2, "mug", "bottle", "box")


def varied_solid(family: str, points: int, rng: Generator) -> np.ndarray:
    """As `random_solid`, but often with a smaller solid attached, stretched, and bent."""
    surfaces = FAMILIES[family](rng)
    vertices = np.concatenate([surface.reshape(-1, 3) for surface in surfaces])
    for anchor in rng.choice(vertices, rng.choice([0, 0, 1, 1, 2])):
        extra = np.stack(FAMILIES[rng.choice(["box", "can", "utensil", "cup", "tool"])](rng))
        extra *= rng.uniform(0.1, 0.4) * np.ptp(vertices, axis=0).max() / np.ptp(extra)
        turn = Rotation.from_quat(rng.normal(size=4)).as_matrix()
        surfaces += list(extra @ (turn if rng.random() < 0.5 else np.eye(3)) + anchor)
    mesh = _mesh(surfaces)
    vertices = to_unit_sphere(mesh.vertices * np.exp(rng.normal(0, rng.choice([0.03, 0.3]), 3)))
    # Few terms, so that a bend or a taper often leaves a plane of symmetry, as made things have.
    bends = rng.normal(0, 10 ** rng.uniform(-1.3, -0.4), (9, 3)) * (rng.random((9, 3)) < 0.15)
    vertices = vertices + (vertices[:, :, None] * vertices[:, None]).reshape(-1, 9) @ bends
    return to_unit_sphere(Mesh(vertices, mesh.triangles).sample(points, rng))
