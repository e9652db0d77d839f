"""What the readers of Human3.6M share: which frames to keep, and labels from whatever is there."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bcn.body.geometry import centre_on_pelvis, to_body_axes
from bcn.body.skeleton import JOINTS_17_OF_32
from bcn.core.errors import InputError
from bcn.data.human36m import TRAINING_FRAME_STEP
from bcn.data.protocols import tested_frames
from bcn.data.readers.cameras import Camera
from bcn.data.readers.catalogue import SHIFT_MM, SHIFTED_TAKES
from bcn.data.readers.joints import placeholders
from bcn.data.readers.source import Clip
from bcn.data.store import ClipKey

# The height is not fixed by the camera: all four of S7's views are 1002 high.
FRAME_SIZES = ((1000, 1000), (1000, 1002))
NO_SUCH_VIEW = "Human3.6M has no such take with public poses. Keep the names of the download."


def frames_to_keep(key: ClipKey, frames: np.ndarray) -> np.ndarray:
    """Positions in `frames` [N] of those that are trained or tested on, by rising frame."""
    rising, positions = np.unique(frames, return_index=True)
    tested = tested_frames(key.subject, key.take, key.camera, rising)
    return positions[tested | (rising % TRAINING_FRAME_STEP == 0)]


def standard_joints(poses: np.ndarray, axes: int, path: Path) -> np.ndarray:
    """[N, 17, axes] of the dataset's 32 joints, given as [N, 32, axes] or [N, 32 * axes]."""
    if poses.shape[1:] not in ((32, axes), (32 * axes,)):
        raise InputError(
            f"{path} has poses of shape {poses.shape[1:]}, not Human3.6M's 32 joints by {axes}."
        )
    return poses.reshape(-1, 32, axes)[:, JOINTS_17_OF_32].astype(float)


@np.errstate(divide="ignore", invalid="ignore")  # frames with unusable labels are dropped later
def studio_clip(
    key: ClipKey,
    frames: np.ndarray,
    images: Path | Sequence[Path],
    camera: Camera,
    *,
    camera_mm: np.ndarray | None = None,
    world_mm: np.ndarray | None = None,
    pose_2d_px: np.ndarray | None = None,
    thinned: bool = False,
) -> Clip:
    """A clip from absolute poses [N, 17, 3] in either frame, and 2D labels if there are any.

    Args:
        thinned: The source has already chosen its frames, so all of them are for training.
    """
    if camera_mm is None:
        assert world_mm is not None
        if camera.position_mm is None:
            if pose_2d_px is None:
                raise InputError(
                    "world poses need a calibration. Put metadata.xml, from code-v1.2.zip, in the "
                    "folder, or add D3_Positions_mono."
                )
            camera = camera.located(world_mm, pose_2d_px)
        camera_mm = camera.from_world(world_mm)
    projected_px = camera.project(camera_mm)
    if pose_2d_px is None:
        pose_2d_px, reprojection_px = projected_px, None
    else:
        reprojection_px = np.linalg.norm(projected_px - pose_2d_px, axis=-1).mean(axis=-1)
    world_x, _, up = camera.rotation.T
    if (key.subject, key.activity, key.take) in SHIFTED_TAKES:
        pose_2d_px = np.where(placeholders(pose_2d_px)[..., None], np.nan, pose_2d_px)
        pose_2d_px = pose_2d_px + camera.project(camera_mm - SHIFT_MM * world_x) - projected_px
    return Clip(
        key=key,
        frames=frames,
        training=(frames % TRAINING_FRAME_STEP == 0) | thinned,
        pose_2d_px=pose_2d_px,
        pose_camera_mm=centre_on_pelvis(camera_mm),
        pose_body_mm=to_body_axes(camera_mm, up) if world_mm is None else to_body_axes(world_mm),
        images=images,
        image_sizes=FRAME_SIZES,
        reprojection_px=reprojection_px,
    )


def notes_on(keys: Sequence[ClipKey], knows_up: bool) -> list[str]:
    """What `studio_clip` changes or assumes for these views."""
    notes = []
    if shifted := sorted(SHIFTED_TAKES & {(k.subject, k.activity, k.take) for k in keys}):
        takes = ", ".join(f"{activity} take {take}" for _, activity, take in shifted)
        notes.append(
            f"S9's displaced labels ({takes}) are included, moved back {SHIFT_MM:.0f} mm onto the "
            "person. That changes their crops, not their poses."
        )
    if not knows_up:
        notes.append(
            "With no metadata.xml, the body axes's up comes from each camera's usual tilt, which "
            "is within 1.3 degrees."
        )
    return notes
