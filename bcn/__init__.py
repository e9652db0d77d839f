"""3D human pose from one image, with calibrated error bars. Start from `bcn.Predictor`."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bcn.kinematics.motion import Motion
    from bcn.motion import measure_motion
    from bcn.prediction.pose import Pose
    from bcn.predictor import Predictor

__all__ = ["Motion", "Pose", "Predictor", "measure_motion"]

# bcn/data and bcn/layers are symlinks, which Git checks out as text files under core.symlinks=false
# (its default on Windows). The subpackages are then imported from the repository root.
if not Path(__file__).with_name("data").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

_HOMES = {
    "Motion": "bcn.kinematics.motion",
    "Pose": "bcn.prediction.pose",
    "Predictor": "bcn.predictor",
    "measure_motion": "bcn.motion",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts at once.
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'bcn' has no attribute {name!r}")
