import numpy as np
import pytest
import trimesh

from bcn.core.errors import InputError
from bcn.data.systems.scans import read_scan

POINTS = np.random.default_rng(0).normal(0, 9, (70, 3)).round(3)
BOX = trimesh.creation.box([2, 4, 6]).apply_translation([10, 0, 0])


def rows(form):
    return "".join(form.format(*point, row=row) + "\n" for row, point in enumerate(POINTS))


PLY = "ply\nformat ascii 1.0\nelement vertex 70\n"
PLY += "".join(f"property double {axis}\n" for axis in "xyz") + "end_header\n" + rows("{} {} {}")


@pytest.mark.parametrize("suffix", ["ply", "OBJ", "stl", "off"])
def test_meshes_are_sampled_where_they_are(tmp_path, suffix):
    BOX.export(path := tmp_path / f"box.{suffix}")
    points = (read_scan(path) - [10, 0, 0]) / [1, 2, 3]
    np.testing.assert_allclose(np.abs(points).max(axis=1), np.ones(4096))
    np.testing.assert_allclose(points.mean(axis=0), 0, atol=0.05)


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("xyz", rows("{} {} {}")),
        ("xyz", "\ufeff" + rows("{}\t{}\t{}\t0 0 1\r")),
        ("xyz", "70\n# scan 3\n" + rows("{}, {}, {}") + "nan nan nan\n\n"),
        ("xyz", "//id,X,Y,Z\n0,NaN,NaN,NaN\n" + rows("7,{},{},{}")),
        ("xyz", rows("{},{},{},9") + "1,,3,9\n,2,3,9\n1,2,\n,,,\n"),
        ("xyz", rows("{};{};{}").replace(".", ",")),
        ("xyz", rows("{} {} {}").replace(".", ",") * 2),
        ("xyz", ",x,y,z\n" + rows("{row},{},{},{}")),
        ("xyz", "Point ID;X (m);Y (m);Z[m]\n" + rows("{row};{};{};{};")),
        ("xyz", "# Format: x y z\n" + rows("{} {} {} 0.5")),
        ("xyz", "# columns are x y z r g b\n" + rows("{} {} {} 3 4 5")),
        ("xyz", rows("{} {} {}") + "1.79e308 1.79e308 1.79e308\n"),
        ("obj", "\ufeff" + rows("v {} {} {}")),
        ("off", "OFF\n70 0 0\n" + rows("{} {} {}")),
        ("ply", PLY),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_points_as_they_come(tmp_path, suffix, text):
    (path := tmp_path / f"scan.{suffix}").write_text(text, encoding="utf-8")
    np.testing.assert_allclose(np.unique(read_scan(path), axis=0), np.unique(POINTS, axis=0))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pcd", b"", "not a scan"),
        ("a.xyz", b"x y z\n", "no line of three numbers"),
        ("a.xyz", b"1 2 3\n" * 99, "1 distinct points"),
        ("a.xyz", b"1 2 3\n4 5\n", "numbers on each line"),
        ("a.xyz", rows("{row} {} {} {}").encode(), "point ids"),
        ("a.xyz", rows("{row}7 {} {} {}").encode(), "point ids"),
        ("a.xyz", rows("{0:.0f}.0;{0};{1};{2};kerb").encode(), "point ids"),
        ("a.xyz", rows("{row}7 {:.0f} {:.0f} {:.0f}").encode(), "point ids"),
        ("a.xyz", ("x,y,z\n" + rows("{row}7,{},{},{}")).encode(), "point ids"),
        ("a.xyz", ("id,x,y\n" + rows("{row},{},{}")).encode(), "none named z"),
        ("a.xyz", b'1,2,3\n"1,173.6",2,3\n', "thousands"),
        ("a.xyz", "1;2;3\n1\xa0173,6;2;3\n".encode(), "thousands"),
        ("a.ply", BOX.export(file_type="ply")[:-20], "cut short"),
        ("a.ply", PLY.encode()[:-60], "cut short"),
        ("a.ply", BOX.export(file_type="ply", encoding="ascii")[:-24], "cut short"),
        ("a.stl", BOX.export(file_type="stl")[:-20], "cut short|whole mesh"),
        ("a.obj", b"v 0 0 0\nf 1 2 3\n", "damaged"),
        ("a.off", b"OFF\n70 0 0\n1 2 3\n", "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_scans_are_explained(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_scan(tmp_path / name)


def test_read_scan_accepts_integer_grid_coordinates_with_an_extra_column(tmp_path):
    points = np.array([(x, y, 0.25 * x * y) for x in range(9) for y in range(9)])
    np.savetxt(tmp_path / "grid.xyz", np.column_stack([points, np.ones(len(points))]))
    np.testing.assert_allclose(np.unique(read_scan(tmp_path / "grid.xyz"), axis=0), points)
