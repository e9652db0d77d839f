"""Reading BVH motion capture onto the rig. Daz, MotionBuilder and Mixamo joint names are known."""

import gzip
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bcn.core.errors import InputError
from bcn.data.motion import rig
from bcn.data.motion.rig import RIG

MAX_BYTES = 256 * 2**20
POSES_PER_SECOND = 6

CENTRE_NAMES = {
    "hips": ("hip", "hips", "pelvis"),
    "waist": ("abdomen", "lowerback", "spine"),
    "chest": ("chest", "spine2", "spine1"),
    "neck": ("neck1", "neck"),
    "head": ("head",),
}
SIDE_NAMES = {
    "collar": ("{s}collar", "{side}shoulder"),
    "arm": ("{s}shldr", "{side}arm"),
    "forearm": ("{s}forearm", "{side}forearm"),
    "hand": ("{s}hand", "{side}hand"),
    "thigh": ("{s}thigh", "{side}upleg"),
    "shin": ("{s}shin", "{side}leg"),
    "foot": ("{s}foot", "{side}foot"),
}
# These bones take their rest direction from another. Daz's rest forearm is drawn 17 degrees
# forward, though its motion was made for a straight arm.
RESTS_LIKE = {"forearm": "arm", "hand": "arm", "foot": "thigh"}


@dataclass
class _Joint:
    name: str
    parent: int | None
    rest: np.ndarray = field(default_factory=lambda: np.zeros(3))
    channels: dict[str, int] = field(default_factory=dict)


def read_bvh(path: Path) -> np.ndarray:
    """Poses [N, 19, 3, 3] from a y-up .bvh or .bvh.gz, thinned to about `POSES_PER_SECOND`."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 20} MB")
        text = content.decode("utf-8-sig", errors="replace").lower()
        header = re.search(r"motion\s+frames\s*:\s*(\d+)\s+frame\s+time\s*:\s*(\S+)", text)
        if header is None:
            raise ValueError("it has no MOTION section")
        joints = _read_hierarchy(text[: header.start()])
        values = np.array(text[header.end() :].split(), float)
        shape = int(header[1]), sum(len(joint.channels) for joint in joints)
        if values.size != np.prod(shape) or not values.size or not np.isfinite(values).all():
            raise ValueError(
                "it does not hold the {} frames of {} numbers it states".format(*shape)
            )
        step = max(1, round(1 / (float(header[2]) * POSES_PER_SECOND)))
        # The first frame is often a T-pose that the converter added.
        return _retarget(joints, values.reshape(shape)[min(1, shape[0] - 1) :: step])
    except (ValueError, EOFError, ZeroDivisionError, StopIteration, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is not usable BVH: {error}.") from error


def _read_hierarchy(text: str) -> list[_Joint]:
    joints: list[_Joint] = []
    open_joints: list[int] = []
    words, columns = iter(text.split()), 0
    for word in words:
        if word in ("root", "joint", "end"):
            parent = open_joints[-1] if open_joints else None
            open_joints.append(len(joints))
            joints.append(_Joint(next(words).rpartition(":")[2].replace("_", ""), parent))
        elif not open_joints:
            continue
        elif word == "}":
            open_joints.pop()
        elif word == "offset":
            joint = joints[-1]
            joint.rest = np.array([next(words) for _ in range(3)], float)
            if joint.parent is not None:
                joint.rest += joints[joint.parent].rest
        elif word == "channels":
            for _ in range(int(next(words))):
                joints[-1].channels[next(words)] = columns
                columns += 1
    return joints


def _find(joints: list[_Joint], bone: str) -> int:
    side, _, name = bone.rpartition("_")
    options = [option.format(s=side[:1], side=side) for option in SIDE_NAMES.get(name, ())]
    options = options or list(CENTRE_NAMES[bone])
    names = [joint.name for joint in joints]
    for option in options:
        if option in names:
            return names.index(option)
    raise ValueError(f"it has no joint named {' or '.join(options)}")


def _retarget(joints: list[_Joint], values: np.ndarray) -> np.ndarray:
    rotations: list[np.ndarray] = []
    for joint in joints:
        turn = np.broadcast_to(np.eye(3), (len(values), 3, 3))
        channels = {name[0]: at for name, at in joint.channels.items() if "rotation" in name}
        if channels:
            turn = rig.euler("".join(channels).upper(), *values[:, list(channels.values())].T)
        rotations.append(turn if joint.parent is None else rotations[joint.parent] @ turn)

    sources = [_find(joints, bone) for bone in RIG.joints]
    rest = np.array([joints[source].rest for source in sources])
    spine = rest[RIG.index("head")] - rest[0]
    if spine[1] <= 0.7 * np.linalg.norm(spine):
        raise ValueError("its rest pose does not stand along +y; export it with y up")
    to_rest = np.tile(np.eye(3), (len(RIG), 1, 1))
    for index, bone in enumerate(RIG.joints):
        side, _, name = bone.rpartition("_")
        if name in RESTS_LIKE:
            to_rest[index] = to_rest[RIG.index(f"{side}_{RESTS_LIKE[name]}")]
        elif bone in rig.T_POSE_DIRECTIONS:
            direction = rest[index + 1] - rest[index]
            to_rest[index] = rig.shortest_turn(rig.T_POSE_DIRECTIONS[bone], direction)
    on_rig = np.stack([rotations[source] for source in sources], axis=1) @ to_rest
    return rig.to_local(on_rig).astype(np.float32)
