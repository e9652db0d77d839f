"""motion.bvh: in metres, y up, from a T-pose."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from bcn.kinematics.files.mannequin import tip_m
from bcn.kinematics.motion import Motion
from bcn.kinematics.rig import RIG

# Euler angles leap where the middle one nears 90 degrees, so it is one that seldom does.
ORDERS = ["ZYX" if joint.endswith("shoulder") else "YZX" for joint in RIG.joints]


def write_bvh(path: Path, motion: Motion) -> None:
    """BVH has one frame time, so the video's frames are spread evenly over its length."""
    video_s = motion.recording.time_s
    even_s, step_s = np.linspace(video_s[0], video_s[-1], len(video_s), retstep=True)

    def evenly(values: np.ndarray) -> np.ndarray:
        return np.transpose([np.interp(even_s, motion.time_s, each) for each in values.T])

    channels = [evenly(motion.root_mm) / 1000]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Gimbal lock")  # the angles are right all the same
        for joint, order in enumerate(ORDERS):
            turns = Rotation.from_quat(evenly(motion.rotations[:, joint]))
            channels.append(np.degrees(np.unwrap(turns.as_euler(order), axis=0)))
    header = ["HIERARCHY", *_hierarchy(motion, 0), "MOTION", f"Frames: {len(even_s)}"]
    header.append(f"Frame Time: {step_s:.9f}")
    np.savetxt(path, np.hstack(channels), "%.4f", header="\n".join(header), comments="")


def _hierarchy(motion: Motion, joint: int) -> Iterator[str]:
    channels = [f"{axis}position" for axis in "XYZ" if joint == 0]
    channels += [f"{axis}rotation" for axis in ORDERS[joint]]
    inside = [
        _offset(motion.offsets_mm[joint] / 1000),
        f"CHANNELS {len(channels)} {' '.join(channels)}",
    ]
    children = [child for parent, child in RIG.bones if parent == joint]
    inside += [line for child in children for line in _hierarchy(motion, child)]
    if not children:
        inside += ["End Site", "{", f"\t{_offset(tip_m(motion, joint))}", "}"]
    yield f"{'JOINT' if joint else 'ROOT'} {RIG.joints[joint]}"
    yield from ("{", *(f"\t{line}" for line in inside), "}")


def _offset(offset_m: np.ndarray) -> str:
    return "OFFSET {:.5f} {:.5f} {:.5f}".format(*offset_m + 0.0)
