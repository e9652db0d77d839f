"""motion.glb: the skeleton, a simple body skinned to it, and the animation at the frames' times."""

from pathlib import Path

import numpy as np
import pygltflib as gl

from bcn.body.skeleton import SKELETON
from bcn.kinematics import rig
from bcn.kinematics.files import mannequin
from bcn.kinematics.motion import Motion
from bcn.kinematics.rig import RIG
from bcn.media.drawing import bone_colour

_TYPES = {1: gl.SCALAR, 3: gl.VEC3, 4: gl.VEC4, 16: gl.MAT4}


def write_glb(path: Path, motion: Motion) -> None:
    name = f"{motion.recording.name}, person {motion.person}"
    model, blob = gl.GLTF2(asset=gl.Asset(generator="bcn"), scene=0), bytearray()

    def store(values: np.ndarray, target: int | None = None) -> int:
        """The accessor of values [N, ...], which are floats or uint8."""
        is_byte = values.dtype == np.uint8
        values = values.reshape(len(values), -1).astype(np.uint8 if is_byte else "<f4")
        view = gl.BufferView(
            buffer=0, byteOffset=len(blob), byteLength=values.nbytes, target=target
        )
        accessor = gl.Accessor(
            bufferView=len(model.bufferViews),
            componentType=gl.UNSIGNED_BYTE if is_byte else gl.FLOAT,
            count=len(values),
            type=_TYPES[values.shape[1]],
            min=values.min(axis=0).tolist(),
            max=values.max(axis=0).tolist(),
        )
        blob.extend(values.tobytes())
        model.bufferViews.append(view)
        model.accessors.append(accessor)
        return accessor.bufferView

    places_m = mannequin.rest_places_m(motion)
    offsets_m = np.vstack([places_m[0], motion.offsets_mm[1:] / 1000])
    for joint, offset_m in enumerate(offsets_m.tolist()):
        children = [child for parent, child in RIG.bones if parent == joint]
        model.nodes.append(gl.Node(name=RIG.joints[joint], translation=offset_m, children=children))
    unbind = np.tile(np.eye(4), (len(RIG), 1, 1))
    unbind[:, 3, :3] = -places_m  # glTF stores columns
    model.skins = [
        gl.Skin(joints=list(range(len(RIG))), skeleton=0, inverseBindMatrices=store(unbind))
    ]

    attributes = {key: store(values, gl.ARRAY_BUFFER) for key, values in _vertices(motion).items()}
    body = gl.Primitive(attributes=gl.Attributes(**attributes), material=0)
    model.meshes = [gl.Mesh(name="body", primitives=[body])]
    surface = gl.PbrMetallicRoughness(metallicFactor=0.0, roughnessFactor=0.7)
    model.materials = [gl.Material(name="body", pbrMetallicRoughness=surface)]
    model.nodes.append(gl.Node(name="body", mesh=0, skin=0))
    model.scenes = [gl.Scene(name=name, nodes=[0, len(RIG)])]

    # Times must still rise in single precision.
    times_s, rows = np.unique(motion.time_s.astype(np.float32), return_index=True)
    curves = [(0, "translation", motion.root_mm / 1000)]
    curves += [(joint, "rotation", motion.rotations[:, joint]) for joint in range(len(RIG))]
    animation, clock = gl.Animation(name=name), store(times_s)
    for sampler, (joint, kind, values) in enumerate(curves):
        target = gl.AnimationChannelTarget(node=joint, path=kind)
        animation.channels.append(gl.AnimationChannel(sampler=sampler, target=target))
        animation.samplers.append(gl.AnimationSampler(input=clock, output=store(values[rows])))
    model.animations = [animation]
    model.buffers = [gl.Buffer(byteLength=len(blob))]
    model.set_binary_blob(bytes(blob))
    model.save_binary(path)


def _vertices(motion: Motion) -> dict[str, np.ndarray]:
    corners_m, movers, ends = mannequin.triangles(motion)
    normals = rig.unit(np.cross(*(corners_m[:, 1:] - corners_m[:, :1]).swapaxes(0, 1)))
    colours = np.array([bone_colour(SKELETON.index(RIG.joints[end])) for end in ends])
    by_triangle = {
        "NORMAL": normals,
        "COLOR_0": (colours / 255) ** 2.2,
        "JOINTS_0": np.outer(movers, [1, 0, 0, 0]).astype(np.uint8),
        "WEIGHTS_0": np.tile([1.0, 0, 0, 0], (len(movers), 1)),
    }
    by_corner = {key: values.repeat(3, axis=0) for key, values in by_triangle.items()}
    return {"POSITION": corners_m.reshape(-1, 3), **by_corner}
