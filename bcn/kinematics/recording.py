"""Everything that motion needs of a video, gathered in one pass."""

import io
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from bcn.body.camera import Camera
from bcn.core.errors import InputError
from bcn.kinematics.steadiness import Background
from bcn.kinematics.track import MOMENT_S, POSE
from bcn.media.sources import MediaSource, get_size_bytes
from bcn.media.video_writer import VideoWriter
from bcn.prediction.frame_size import fit_to_first_frame
from bcn.prediction.pose import Pose

LONGEST_S = 3600
PREVIEW_PX = 640


@dataclass(frozen=True)
class Recording:
    """A video's times, camera and tracks.

    Attributes:
        name, size_bytes: Of the video's file.
        time_s: [frames].
        tracks: By person.
        drifts: See `Background`.
        preview: A small MP4 of the frames `preview_frames`. It is never written to disk whole.
        damaged_frame_count: Frames that were decoded with errors, or lost.
        notes: On the video's damage and timing, for every person's results.
    """

    name: str
    size_bytes: int
    time_s: np.ndarray
    camera: Camera
    focal_known: bool
    tracks: dict[int, np.recarray]
    drifts: np.ndarray
    preview: bytes
    preview_frames: np.ndarray
    damaged_frame_count: int = 0
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        path: MediaSource,
        frames: Iterable[tuple[np.ndarray, list[Pose]]],
        focal_px: float | None,
    ) -> "Recording":
        """From `Predictor.stream` of the video at `path`, with that focal length."""
        times_s: list[float] = []
        shown: list[int] = []
        records: dict[int, bytearray] = defaultdict(bytearray)
        background = Background()
        preview = io.BytesIO()
        with VideoWriter(preview) as writer:
            for frame, (image, poses) in enumerate(fit_to_first_frame(frames)):
                time_s, found = poses[0].time_s, [pose for pose in poses if pose.person_found]
                check_length(path, time_s)
                times_s.append(time_s)
                for pose in found:
                    fields = tuple(getattr(pose, name) for name in POSE.names or ())
                    records[pose.person] += np.array(fields, POSE).tobytes()
                if not shown or time_s - times_s[shown[-1]] >= MOMENT_S:
                    shown.append(frame)
                    small = _shrunk(image)
                    writer.write(small, time_s)
                    boxes = np.array([pose.box_xywh for pose in found])
                    background.look(small, boxes * len(small) / len(image), time_s)
        return cls(
            as_text(path.name),
            get_size_bytes(path),
            np.array(times_s),
            Camera.of(image.shape, focal_px),
            focal_px is not None,
            {n: np.frombuffer(records[n], POSE).view(np.recarray) for n in sorted(records)},
            np.array(background.drifts),
            preview.getvalue(),
            np.array(shown),
        )


def as_text(name: str | Path) -> str:
    """A file's name may hold bytes that are no text."""
    return str(name).encode(errors="replace").decode()


def check_length(path: MediaSource, length_s: float) -> None:
    if length_s > LONGEST_S:
        raise InputError(f"{path} lasts over {LONGEST_S // 60} minutes. Cut it into parts.")


def _shrunk(image: np.ndarray) -> np.ndarray:
    scale = min(1.0, PREVIEW_PX / max(image.shape))
    size_px = [max(1, round(scale * side)) for side in image.shape[1::-1]]
    return cv2.resize(image, size_px, interpolation=cv2.INTER_AREA)
