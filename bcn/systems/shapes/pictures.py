"""Pictures of parts, reconstructions and aligned clouds. Each column is one shape."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

from bcn.core.files import atomic
from bcn.systems.shapes import scores
from bcn.systems.shapes.inference import ObjectCapsules, find_parts, rebuild, subsets
from bcn.systems.shapes.training import Capsules

MAX_SHAPES = 8
_CAMERA = Rotation.from_euler("yx", [25, 25], degrees=True).as_matrix()
_PART_COLOURS = colormaps["tab20"](np.r_[0:20:2, 1:20:2])
_BLUE, _ORANGE = _PART_COLOURS[:2]

Row = tuple[np.ndarray, np.ndarray]  # points [shapes, count, 3], and RGBA that broadcasts to them


def _draw(path: Path, titles: Sequence[str], rows: Mapping[str, Row]) -> None:
    figure = Figure(figsize=(0.4 + 1.9 * len(titles), 0.5 + 1.9 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(titles), squeeze=False)
    for panels, (label, (clouds, colours)) in zip(grid, rows.items(), strict=True):
        colours = np.broadcast_to(colours, (*clouds.shape[:2], 4))
        for axes, cloud, colour in zip(panels, clouds @ _CAMERA.T, colours, strict=True):
            order = np.argsort(cloud[:, 2])  # far points first
            size = min(10, 3000 / len(cloud))
            axes.scatter(*cloud[order, :2].T, size, colour[order], linewidths=0)
            axes.set(xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), xticks=[], yticks=[], aspect="equal")
            axes.spines[:].set_visible(False)
        panels[0].set_ylabel(label)
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, fontsize=9, parse_math=False)
    with atomic(path) as partial:
        figure.savefig(partial, dpi=100)


def _by_part(patches: np.ndarray) -> Row:
    shapes, parts, points, _ = patches.shape
    colours = _PART_COLOURS[np.arange(parts).repeat(points) % len(_PART_COLOURS)]
    return patches.reshape(shapes, -1, 3), colours


def draw_all(
    capsules: Capsules,
    names: np.ndarray,
    views: list[scores.View],
    found: list[ObjectCapsules],
    folder: Path,
) -> None:
    """Writes parts.png, reconstructions.png and aligned.png, for shapes spread over the set."""
    shown = np.linspace(0, len(names) - 1, min(len(names), MAX_SHAPES)).astype(int)
    titles = [name[:24] for name in names[shown]]
    clouds, poses = [view.points[shown] for view in views], [each.poses[shown] for each in found]
    aligned = list(map(scores.in_own_axes, clouds, poses))

    rng = np.random.default_rng(0)
    points = subsets(aligned[0], capsules.config.parts.points, rng)
    parts = find_parts(capsules.parts, points, rng)
    owners = _PART_COLOURS[parts["routing"].argmax(axis=-1) % len(_PART_COLOURS)]
    rows = {"points by part": (points, owners), "decoded patches": _by_part(parts["patches"])}
    _draw(folder / "parts.png", titles, rows)

    unmoved = ObjectCapsules(np.eye(7)[[3] * len(shown)], found[0].features[shown])
    rebuilt = _by_part(rebuild(capsules.objects, unmoved, capsules.config.parts.grid))
    rows = {"cloud in its pose": (aligned[0], _BLUE), "from the feature": rebuilt}
    _draw(folder / "reconstructions.png", titles, rows)

    errors = scores.rotation_errors(views, [each.poses for each in found])[shown]
    both = np.repeat([_BLUE, _ORANGE], clouds[0].shape[1], axis=0)
    rows = {
        "view 1": (clouds[0], _BLUE),
        "view 2": (clouds[1], _ORANGE),
        "both, aligned": (np.concatenate(aligned, axis=1), both),
    }
    titles = [f"{title}\nerror {error:.2f}" for title, error in zip(titles, errors, strict=True)]
    _draw(folder / "aligned.png", titles, rows)
