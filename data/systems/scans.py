"""One scan, in its own units and axes, from a mesh or point file."""

import codecs
import io
import re
from pathlib import Path

import numpy as np
import trimesh

from bcn.core.errors import InputError
from bcn.data.systems.clouds import MESH_POINTS, MIN_POINTS, starts_with_id_column
from bcn.data.systems.meshes import Mesh, read_off

SUFFIXES = (".ply", ".obj", ".stl", ".off", ".xyz")
MAX_FILE_BYTES = 10**9

_ROW_OF_NUMBERS = re.compile(r"^[ \t]*(?:[-+]?\.?\d[\d.eE+-]*[ \t,;]+){2}[-+]?\.?\d.*", re.M)
_THOUSANDS = re.compile(r'"-?\d+(?:,\d{3})+\.\d+"|\d+[\xa0\u202f]\d{3}')
_LARGEST = 1e30
_INSPECTED_CHARACTERS = 100_000


def read_scan(path: Path) -> np.ndarray:
    """Up to `MESH_POINTS` distinct points [count, 3] in random order. A mesh is sampled by area."""
    suffix, rng = path.suffix.lower(), np.random.default_rng(0)
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is not a scan. Give a file that ends in {', '.join(SUFFIXES)}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES / 1e9:.0f} GB. Thin it first.")
    if suffix == ".off":
        mesh = read_off(path, needs_faces=False)
    else:
        mesh = _read_xyz(path) if suffix == ".xyz" else _read_with_trimesh(path)
    points = mesh.sample(MESH_POINTS, rng) if len(mesh.triangles) else mesh.vertices
    # A depth camera marks the pixels that it missed as NaN or the largest float, or puts them all
    # at one place.
    points = np.unique(points[(np.abs(points) < _LARGEST).all(axis=1)], axis=0)
    if len(points) < MIN_POINTS:
        raise InputError(
            f"{path} has no faces and {len(points)} distinct points. "
            f"Give a whole mesh, or at least {MIN_POINTS} points."
        )
    return points[rng.permutation(len(points))[:MESH_POINTS]]


def _read_with_trimesh(path: Path) -> Mesh:
    kind, content = path.suffix[1:].lower(), path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        if kind == "ply":
            _check_whole(content)
        scene = trimesh.load_scene(io.BytesIO(content), kind, process=False, skip_materials=True)
        if len((whole := scene.to_mesh()).faces):
            mesh = Mesh(np.asarray(whole.vertices), np.asarray(whole.faces))
            if not 0 < mesh.areas().sum() < np.inf:
                raise ValueError("its surface has no finite area")
            return mesh
        clouds = [each.vertices for each in scene.geometry.values()]
        return Mesh.of_points(np.concatenate([np.zeros((0, 3)), *clouds]))
    except Exception as error:  # each of its parsers fails in its own way
        raise InputError(
            f"{path} is cut short, damaged or not {kind.upper()} ({error}). Export it again."
        ) from error


def _check_whole(ply: bytes) -> None:
    """trimesh takes what there is of a text PLY file's faces."""
    header, _, body = ply.partition(b"end_header")
    promised = sum(map(int, re.findall(rb"^element \S+ (\d+)", header, re.M)))
    if b"format ascii" in header and body.strip().count(b"\n") + 1 < promised:
        raise ValueError(f"it promises {promised:,} rows")


def _read_xyz(path: Path) -> Mesh:
    """trimesh's reader stops at a header, and takes a decimal comma for a separator."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if grouped := _THOUSANDS.search(
        text, endpos=_INSPECTED_CHARACTERS
    ):  # it would pass for two columns
        raise InputError(f"{path} has {grouped[0]}. Save it without thousands separators.")
    text = text.replace('"', "")
    if not (first := _ROW_OF_NUMBERS.search(text)):
        raise InputError(f"{path} has no line of three numbers. Start each line with x, y and z.")
    rows = text[first.start() :]
    has_decimal_commas = len(re.findall(r"\d[ \t;]+[-+\d]", first[0])) >= 2
    if not has_decimal_commas or "." not in rows:
        rows = rows.replace(",", "." if has_decimal_commas else ";")
    rows = re.sub(r"(?m)(^|;)(?=;)|;$", r"\1 nan ", rows)  # an empty cell keeps its column
    width = len(rows[: rows.find("\n")].replace(";", " ").split())
    names = _find_column_names(text[: first.start()], width)
    if names and "z" not in names and names[:2] != ["x", "y"]:
        raise InputError(f"{path} has columns named x and y, but none named z. Name it.")
    columns = [names.index(axis) for axis in "xyz"] if "z" in names else [0, 1, 2]
    # R omits the heading of its row names, so a header that is too short identifies no column.
    may_have_ids = width > max(3, len(names)) and columns == [0, 1, 2]
    try:
        points = np.loadtxt(io.StringIO(rows.replace(";", " ")), usecols=columns, ndmin=2)
    except ValueError as error:
        raise InputError(f"{path}: {error}\nGive x, y and z as numbers on each line.") from error
    if may_have_ids and len(points) >= MIN_POINTS and _has_id_column(rows):
        raise InputError(
            f"The first column of {path} looks like point ids, where x should be. "
            "Name every column in a first line, such as id,x,y,z or x,y,z,intensity."
        )
    return Mesh.of_points(points)


def _has_id_column(rows: str) -> bool:
    """Apply `starts_with_id_column` to the first rows, which may be ragged or hold text."""
    lines = rows[:_INSPECTED_CHARACTERS].replace(";", " ").splitlines()[:-1]
    full_lines = [line for line in lines if len(line.partition("#")[0].split()) >= 4]
    return bool(full_lines) and starts_with_id_column(
        np.genfromtxt(full_lines, usecols=range(4), ndmin=2)
    )


def _find_column_names(header: str, width: int) -> list[str]:
    """Find the line that names x and y. Spaced words are prose, unless each column has one."""
    for line in reversed(header.lower().splitlines()):
        line = re.sub(r"^[\w #/]*:|[#/]|\(.*?\)|\[.*?\]", "", line)  # a label, comment marks, units
        cells = [cell.strip() for cell in re.split(r"[,;\t]", line)]
        names = cells if len(cells) > 1 else line.split()
        if {"x", "y"} <= set(names) and (len(cells) > 1 or len(names) == width):
            return names
    return []
