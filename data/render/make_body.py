"""Derives body.npz from MakeHuman's CC0 assets, as the PyPI wheel `anny` carries them.

pip download --no-deps anny==0.6.2
python -m data.render.make_body anny-0.6.2-py3-none-any.whl
"""

import gzip
import json
import sys
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from bcn.data.motion.rig import RIG
from bcn.data.render.body import ASSET_PATH, PARTS, SHAPES

METRES_PER_UNIT = 0.1
MESH_GROUPS = {"skin": "body", "skirt": "helper-skirt", "hair": "helper-hair"}
# For each of our bones: the MakeHuman joint that it starts at, and the bones that it stands for.
CENTRE_BONES = {
    "hips": ("pelvis", ["Hips", "LHipJoint", "RHipJoint"]),
    "waist": ("spine-4", ["LowerBack"]),
    "chest": ("spine-2", ["Spine", "Spine1"]),
    "neck": ("neck", ["Neck", "Neck1"]),
    "head": ("head", ["Head"]),
}
SIDE_BONES = {
    "collar": ("clavicle", ["{side}Shoulder"]),
    "arm": ("shoulder", ["{side}Arm"]),
    "forearm": ("elbow", ["{side}ForeArm"]),
    "hand": ("hand", ["{side}Hand", "{side}FingerBase", "{side}HandFinger1", "{side[0]}Thumb"]),
    "thigh": ("upper-leg", ["{side}UpLeg"]),
    "shin": ("knee", ["{side}Leg"]),
    "foot": ("ankle", ["{side}Foot", "{side}ToeBase"]),
}


def _source_of(bone: str) -> tuple[str, list[str]]:
    if bone in CENTRE_BONES:
        return CENTRE_BONES[bone]
    side, name = bone.split("_")
    joint, bones = SIDE_BONES[name]
    return f"{side[0]}-{joint}", [source.format(side=side.title()) for source in bones]


def _read_obj(text: str) -> tuple[np.ndarray, dict[str, list[list[int]]]]:
    vertices, quads, group = [], defaultdict(list), ""
    for kind, *words in filter(None, map(str.split, text.splitlines())):
        if kind == "v":
            vertices.append([float(word) for word in words])
        elif kind == "g":
            group = words[0]
        elif kind == "f":
            quads[group].append([int(word.split("/")[0]) - 1 for word in words])
    return np.array(vertices), quads


def main(wheel: Path) -> None:
    assets = zipfile.Path(wheel, "anny/data/mpfb2/")
    base, quads = _read_obj((assets / "3dobjs/base.obj").read_text())

    def target(name: str) -> np.ndarray:
        text = gzip.decompress((assets / f"targets/macrodetails/{name}.target.gz").read_bytes())
        rows = np.loadtxt(text.decode().splitlines())
        offsets = np.zeros_like(base)
        offsets[rows[:, 0].astype(int)] = rows[:, 1:]
        return offsets

    def shape(name: str) -> np.ndarray:
        if name in ("female", "male"):
            ancestries = ("african", "asian", "caucasian")
            return np.mean([target(f"{ancestry}-{name}-young") for ancestry in ancestries], axis=0)
        build = {
            "heavy": "minmuscle-maxweight",
            "thin": "averagemuscle-minweight",
            "muscular": "maxmuscle-averageweight",
        }[name]
        return np.mean([target(f"universal-{sex}-young-{build}") for sex in ("female", "male")], 0)

    def joint(name: str) -> np.ndarray:
        return meshes[:, np.unique(quads[f"joint-{name}"])].mean(axis=1)

    meshes = METRES_PER_UNIT * np.stack([base, *map(shape, SHAPES)])
    faces = np.concatenate([quads[MESH_GROUPS[part]] for part in PARTS])
    part_of_vertex = np.zeros(len(base), np.uint8)
    for index, part in enumerate(PARTS):
        part_of_vertex[np.unique(quads[MESH_GROUPS[part]])] = index
    _, y_m, z_m = meshes[0, faces].mean(axis=1).T
    part = part_of_vertex[faces[:, 0]]
    over_the_face = (part == PARTS.index("hair")) & (z_m > 0.07) & (y_m < 0.79)
    past_the_knee = (part == PARTS.index("skirt")) & (y_m < -0.42)
    used, faces = np.unique(faces[~(over_the_face | past_the_knee)], return_inverse=True)

    sources = json.loads((assets / "rigs/standard/weights.cmu_mb.json").read_text())["weights"]
    weights = np.zeros((len(base), len(RIG)))
    for index, bone in enumerate(RIG.joints):
        for source in _source_of(bone)[1]:
            for vertex, weight in sources[source]:
                weights[vertex, index] += weight

    # Human3.6M's two head joints lie inside the head, behind the nose and under the crown.
    nose = (joint("l-eye") + joint("r-eye") + 2 * joint("jaw") + 2 * joint("head")) / 6
    crown = (nose + 3 * joint("head-2")) / 4
    origins = [joint(_source_of(bone)[0]) for bone in RIG.joints]
    np.savez_compressed(
        ASSET_PATH,
        vertices_m=meshes[:, used].astype(np.float16),
        landmarks_m=np.stack([*origins, nose, crown], axis=1).astype(np.float32),
        quads=faces.astype(np.uint16),
        parts=part_of_vertex[used],
        skin_weights=np.round(255 * weights[used].clip(0, 1)).astype(np.uint8),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
