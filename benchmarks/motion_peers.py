"""Opens a person's files in OpenSim or Blender, in a Python that has them: PROGRAM FOLDER."""

import sys
from pathlib import Path

import numpy as np

LIMIT_MM = 5


def read_trc(path: Path) -> tuple[list[str], np.ndarray, np.ndarray]:
    names = list(filter(None, path.read_text().splitlines()[3].split("\t")[2:]))
    rows = np.genfromtxt(path, delimiter="\t", skip_header=6)
    return names, rows[:, 1], rows[:, 2:-1].reshape(len(rows), -1, 3)


def opensim(folder: Path) -> None:
    import opensim

    names, time_s, joints_mm = read_trc(folder / "joints.trc")
    table = opensim.TimeSeriesTableVec3(str(folder / "joints.trc"))
    flat = table.flatten()  # its matrix is a view, which must not outlive it
    assert list(table.getColumnLabels()) == names
    assert table.getTableMetaDataAsString("Units") == "mm"
    np.testing.assert_allclose(table.getIndependentColumn(), time_s)
    np.testing.assert_allclose(flat.getMatrix().to_numpy(), joints_mm.reshape(len(time_s), -1))
    # The scale tool has a reader of its own.
    markers = opensim.MarkerData(str(folder / "joints.trc"))
    assert (markers.getNumFrames(), markers.getNumMarkers()) == joints_mm.shape[:2]
    print(f"OpenSim {opensim.GetVersion()} reads all {len(time_s)} rows, with their empty cells")


def blender(folder: Path) -> None:
    import bpy

    names, time_s, joints_mm = read_trc(folder / "joints.trc")
    for name in ("motion.bvh", "motion.glb"):
        bpy.ops.wm.read_factory_settings(use_empty=True)
        scene = bpy.context.scene
        if name.endswith("bvh"):
            bpy.ops.import_anim.bvh(filepath=str(folder / name))
            frames = 1 + (len(time_s) - 1) * time_s / time_s[-1]
        else:
            bpy.ops.import_scene.gltf(filepath=str(folder / name))
            frames = time_s * scene.render.fps
        (armature,) = (each for each in scene.objects if each.type == "ARMATURE")
        heads_m = []
        for frame in frames:
            scene.frame_set(int(frame), subframe=frame % 1)
            heads_m.append([armature.matrix_world @ armature.pose.bones[n].head for n in names])
        y_up_mm = 1000 * np.array(heads_m)[..., [0, 2, 1]] * [1, 1, -1]
        worst_mm = np.nanmax(np.linalg.norm(y_up_mm - joints_mm, axis=-1))
        print(f"Blender {bpy.app.version_string}: {name} is within {worst_mm:.2f} mm of the TRC")
        assert worst_mm < LIMIT_MM


if __name__ == "__main__":
    {"opensim": opensim, "blender": blender}[sys.argv[1]](Path(sys.argv[2]))
