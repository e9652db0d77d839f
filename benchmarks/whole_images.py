"""How far the exports' poses in whole images are from those of `bcn predict --float32`.

python -m benchmarks.whole_images IMAGE...

It exports the pretrained model in float32 as a SavedModel, and as ONNX and LiteRT, which it runs
with the example in docs/exports.md.
"""

import re
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from bcn import Pose, Predictor
from bcn.cli.main import main
from bcn.export.engines import open_export
from bcn.media.images import read_image
from benchmarks.install import ROOT

SAME_PERSON = 0.1  # the mean distance between joints, as a share of the person's size


def docs_example() -> Callable:
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/exports.md").read_text(), re.DOTALL)
    names: dict = {}
    exec(next(block for block in blocks if "def everyone" in block), names)
    return names["everyone"]


def gaps_mm(poses: list[Pose], exported: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[float]:
    """For each pose, the mean distance to the export's; NaN for each that only one of them has."""
    others, gaps = list(exported), []
    for pose in (pose for pose in poses if pose.person_found):
        apart = [np.linalg.norm(px - pose.pose_2d_px, axis=-1).mean() for _, px in others]
        if min(apart, default=np.inf) < SAME_PERSON * pose.box_xywh[2:].max():
            other_mm = others.pop(np.argmin(apart))[0]
            gaps.append(np.linalg.norm(other_mm - pose.pose_3d_mm, axis=-1).mean())
        else:
            gaps.append(np.nan)
    return gaps + [np.nan] * len(others)


def exported_function(kind: str, folder: Path) -> Callable:
    import tensorflow as tf

    assert main(["export", "pretrained", f"--format={kind}", "--everyone", f"--out={folder}"]) == 0
    if kind != "savedmodel":
        [path] = (path for path in folder.iterdir() if path.suffix != ".json")
        engine, everyone = open_export(path), docs_example()
        return lambda image: everyone(engine, image)
    model = tf.saved_model.load(folder / "saved_model")

    def saved(image: np.ndarray) -> Iterable:
        people = model.whole_images(image[None])
        return zip(people["pose_3d_mm"].numpy(), people["pose_2d_px"].numpy(), strict=True)

    return saved


if __name__ == "__main__":
    images, predictor = [read_image(Path(name)) for name in sys.argv[1:]], Predictor(float32=True)
    expected = [predictor.predict(image) for image in images]
    for kind in ("savedmodel", "onnx", "litert"):
        with tempfile.TemporaryDirectory() as folder:
            function = exported_function(kind, Path(folder))
            gaps = np.concatenate(list(map(gaps_mm, expected, map(function, images))))
        both = f"{np.isfinite(gaps).sum()} people, and {np.isnan(gaps).sum()} whom only one finds"
        print(f"{kind}: mean {np.nanmean(gaps):.1f} mm, median {np.nanmedian(gaps):.1f}; {both}")
