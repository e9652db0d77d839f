"""Triangle meshes: reading OFF files, and sampling points from a surface."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bcn.core.errors import InputError

# Some ModelNet40 files have their counts joined to the header, as in "OFF490 518 0".
_HEADER = re.compile(r"\s*(?:ST)?C?N?OFF", re.IGNORECASE)


@dataclass(frozen=True)
class Mesh:
    vertices: np.ndarray  # float [count, 3]
    triangles: np.ndarray  # int [count, 3], rows of `vertices`

    @classmethod
    def of_points(cls, points: np.ndarray) -> "Mesh":
        return cls(points, np.zeros((0, 3), int))

    def areas(self) -> np.ndarray:
        a, b, c = self.vertices[self.triangles.T]
        return np.linalg.norm(np.cross(b - a, c - a), axis=-1) / 2

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent points [count, 3], uniform over the surface."""
        areas = self.areas()
        chosen = rng.permutation(
            np.repeat(self.triangles, rng.multinomial(count, areas / areas.sum()), axis=0)
        )
        shares = rng.dirichlet(np.ones(3), count)
        return np.einsum("pc,pcx->px", shares, self.vertices[chosen])


def to_unit_sphere(points: np.ndarray) -> np.ndarray:
    """Float32 clouds [..., count, 3] with their mean at zero and their farthest point at 1."""
    centred = points - points.mean(axis=-2, keepdims=True, dtype=np.float64)
    radius = np.linalg.norm(centred, axis=-1, keepdims=True).max(axis=-2, keepdims=True)
    return (centred / radius).astype(np.float32)


def read_off(path: Path, needs_faces: bool = True) -> Mesh:
    """A text OFF file. Polygons become fans of triangles; colours and comments are ignored.

    Mesh libraries read one face from each line, and so misread faces that span several.
    """
    text = re.sub(r"#.*", "", path.read_text(encoding="utf-8-sig", errors="replace"))
    header = _HEADER.match(text)
    if header is None:
        raise InputError(f"{path} does not start with OFF. Export the mesh as a text OFF file.")
    lines = [line for line in text[header.end() :].splitlines() if line.strip()]
    try:
        vertex_count, face_count, *edge_count = map(int, lines[0].split()[:3])
        if vertex_count < 1 or face_count < int(needs_faces):
            raise ValueError("it has no faces")
        faces = lines[1 + vertex_count :]
        if len(faces) != face_count:
            faces = list(_whole_faces(faces))
        if len(faces) not in (face_count, face_count + sum(edge_count)):  # edges may follow
            raise ValueError(f"it promises {vertex_count} vertices and {face_count} faces")
        vertices = np.loadtxt(lines[1 : 1 + vertex_count], usecols=(0, 1, 2), ndmin=2)
        if len(vertices) < vertex_count:
            raise ValueError(f"it promises {vertex_count} vertices")
        if not face_count:
            return Mesh.of_points(vertices)
        mesh = Mesh(vertices, _triangles(faces[:face_count]))
        if mesh.triangles.min() < 0 or mesh.triangles.max() >= vertex_count:
            raise ValueError(f"a face names a vertex outside 0 to {vertex_count - 1}")
        if not np.isfinite(vertices).all() or not mesh.areas().sum() > 0:
            raise ValueError("its surface has no finite area")
    except (ValueError, IndexError, OverflowError) as error:
        raise InputError(
            f"{path} is cut short or damaged: {str(error).rstrip('.')}. "
            "Export the mesh again as a text OFF file."
        ) from error
    return mesh


def _whole_faces(lines: list[str]) -> Iterator[str]:
    """Each face on one line. What follows its last corner on that line is a colour."""
    words: list[str] = []
    for line in lines:
        words += line.split()
        if len(words) > int(words[0]):
            yield " ".join(words)
            words = []


def _triangles(lines: list[str]) -> np.ndarray:
    faces = np.loadtxt(lines, dtype=np.int64, usecols=(0, 1, 2, 3), ndmin=2)
    if faces[:, 0].min() < 3:
        raise ValueError("a face has fewer than 3 corners")
    fans = []
    for row in np.flatnonzero(faces[:, 0] > 3):
        size, first, *others = lines[row].split()
        fans += [(int(first), int(others[i]), int(others[i + 1])) for i in range(1, int(size) - 2)]
    return np.concatenate([faces[:, 1:], np.array(fans, np.int64).reshape(-1, 3)])
