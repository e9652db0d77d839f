"""report.html: one page that holds its video, its data and its script."""

import base64
import html
import json
from pathlib import Path
from string import Template

import numpy as np

from bcn.body.skeleton import SKELETON
from bcn.kinematics.motion import Motion
from bcn.kinematics.preview import extract_clip
from bcn.kinematics.stance import ANKLES
from bcn.media.drawing import bone_colour

PAGE, SCRIPT = Path(__file__).with_name("report.html"), Path(__file__).with_name("report.js")


def write_report(path: Path, motion: Motion, include_video: bool) -> None:
    """Write the page, with the frames that its slider reaches if `include_video` is true."""
    recording = motion.recording
    rows = np.flatnonzero(np.isin(motion.frame, recording.preview_frames))
    video_start_s, video_end_s = motion.time_s[rows[[0, -1]]].tolist()
    video = recording.preview if include_video else b""
    if video and len(rows) < len(recording.preview_frames):
        video = extract_clip(video, video_start_s, video_end_s)

    def listed(values: np.ndarray, decimals: int = 0) -> list:
        rounded = values[rows].round(decimals)
        numbers = rounded if decimals else np.nan_to_num(rounded).astype(int)
        return np.ma.array(numbers, mask=np.isnan(rounded)).tolist()

    data = {
        "summary": motion.summary(),
        "hasPath": motion.has_path,
        "videoStart": video_start_s,
        "size": (2 * recording.camera.centre_px).tolist(),
        "view": motion.camera_to_world[:3, 2].tolist(),
        "bones": [
            (*bone, "#{:02x}{:02x}{:02x}".format(*bone_colour(bone[1]))) for bone in SKELETON.bones
        ],
        "ankles": ANKLES,
        "frame": listed(motion.frame),
        "time": listed(motion.time_s, 5),
        "joints": listed(motion.joints_mm.reshape(len(motion.frame), -1)),
        "points": listed(motion.points_px.reshape(len(motion.frame), -1)),
        "bridged": motion.bridged[rows].tolist(),
        "planted": motion.planted[rows].tolist(),
        "angles": {
            name: [
                listed(end[name], 1) for end in (motion.angles_deg, motion.low_deg, motion.high_deg)
            ]
            for name in motion.angles_deg
        },
    }
    page = Template(PAGE.read_text(encoding="utf-8")).substitute(
        title=html.escape(f"{recording.name}, person {motion.person}"),
        data=json.dumps(data, separators=(",", ":")).replace("<", r"\u003c"),
        video=base64.b64encode(video).decode(),
        script=SCRIPT.read_text(encoding="utf-8"),
    )
    path.write_text(page, encoding="utf-8")
