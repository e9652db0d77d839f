"""One look of the pretrained model in each runtime: its time, and how far it moves the joints.

python -m benchmarks.runtimes

A look is at the middle 84 patches, about as many as in a video. Each figure is a median.
"""

import statistics
import tempfile
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bcn.backend import start_tensorflow
from bcn.core.cores import usable_cores
from bcn.core.text_tables import aligned
from bcn.export.engines import import_onnxruntime, onnx_engine
from bcn.prediction.model import GRID, PRETRAINED, Engine
from bcn.prediction.runtimes import SHIPPED_MODEL, litert_engine

PATCHES = np.arange(GRID**2, dtype=np.int32).reshape(GRID, GRID)[:, 4:10].ravel()
CROPS = 8


def write_static(source: Path, target: Path, crops: np.ndarray) -> None:
    """With the activations' ranges fixed beforehand, in the layers that `--int8` quantises."""
    import_onnxruntime()
    import onnx
    from onnxruntime import quantization

    from bcn.export.onnx_graph import quantised_nodes

    inputs = ({"images": crop[None], "patches": PATCHES} for crop in crops)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict | None:
            return next(inputs, None)

    options = {"per_channel": True, "reduce_range": True, "op_types_to_quantize": ["MatMul"]}
    options |= {"activation_type": quantization.QuantType.QUInt8}
    nodes = quantised_nodes(onnx.load(source))
    quantization.quantize_static(source, target, Reader(), nodes_to_quantize=nodes, **options)


def row(name: str, engine: Engine, at_once: int, crops: np.ndarray, exact: Engine) -> list[str]:
    def poses_mm(of: Engine) -> np.ndarray:
        return np.array(list(threads.map(lambda c: of(c[None], PATCHES)["pose_3d_mm"], crops)))

    with ThreadPoolExecutor(at_once) as threads:
        gaps_mm = np.linalg.norm(poses_mm(engine) - poses_mm(exact), axis=-1).mean(axis=(1, 2))
        seconds = statistics.median(timeit.repeat(lambda: poses_mm(engine), number=1, repeat=5))
    return [name, f"{1000 * seconds / len(crops):.1f}", f"{np.median(gaps_mm):.1f}"]


def main() -> None:
    start_tensorflow()
    from bcn.data.render.wild import example_images
    from bcn.export.convert import export
    from bcn.trained import TrainedModel

    model, cores = TrainedModel.load(PRETRAINED), usable_cores()
    known, crops = np.split(example_images(2 * CROPS, model.info.image_px), 2)
    with tempfile.TemporaryDirectory() as folder:
        exact, static, int8 = (Path(folder, f"{name}.onnx") for name in "abc")
        export(model.network, model.info, exact, detector=model.detector)
        export(model.network, model.info, int8, int8=True, detector=model.detector)
        write_static(exact, static, known)
        shipped = SHIPPED_MODEL.read_bytes()
        engines = {
            "ONNX Runtime, float32, a look on each core": (onnx_engine(exact), cores),
            "LiteRT, int8, a look on each core": (litert_engine(shipped, 1, cores), cores),
            "LiteRT, int8, all cores on each look": (litert_engine(shipped, cores), 1),
            "ONNX Runtime, int8, all cores on each look": (onnx_engine(int8, cores), 1),
            "ONNX Runtime, int8, a look on each core": (onnx_engine(int8), cores),
            "The same in static int8": (onnx_engine(static), cores),
        }
        rows = [row(name, *each, crops, onnx_engine(exact)) for name, each in engines.items()]
    print(aligned([["", "ms a look", "mm from float32"], *rows]))


if __name__ == "__main__":
    main()
