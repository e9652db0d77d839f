"""From a TensorFlow function to an ONNX graph that ONNX Runtime runs well."""

import logging
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from tf2onnx.graph_matcher import GraphMatcher, OpTypePattern

from bcn.export.engines import import_onnxruntime

OPSET = 18
# Nearly all of the work. The first and last layers cost little, and lose the most in 8 bits.
QUANTISED = re.compile(r"(^|/)(block_\d+|project)\w*/")


def write(
    function: Callable[..., Any],
    inputs: Sequence[tf.TensorSpec],
    path: Path,
    int8: bool = False,
    properties: dict[str, str] | None = None,
) -> None:
    model, _ = tf2onnx.convert.from_function(
        tf.function(function, autograph=False),
        inputs,
        opset=OPSET,
        custom_rewriter=[_fuse_standardise, _fuse_gelu],
    )
    model = _quantised(model) if int8 else model
    onnx.helper.set_model_props(model, properties or {})
    onnx.save(model, path)


def _products(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    matrices = {tensor.name for tensor in model.graph.initializer if len(tensor.dims) == 2}
    return [n for n in model.graph.node if n.op_type == "MatMul" and n.input[1] in matrices]


def quantised_nodes(model: onnx.ModelProto) -> list[str]:
    return [node.name for node in _products(model) if QUANTISED.search(node.name)]


def _quantised(model: onnx.ModelProto) -> onnx.ModelProto:
    import_onnxruntime()
    from onnxruntime.quantization import quantize_dynamic

    large = quantised_nodes(model)
    # The other matrices are stored in float16, and widened once, when the model is loaded.
    halved = {node.input[1] for node in _products(model) if node.name not in large}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        logging.disable(logging.WARNING)  # its advice goes to the root logger
        try:
            # Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights overflow.
            quantize_dynamic(
                model, path, ["MatMul"], True, reduce_range=True, nodes_to_quantize=large
            )
        finally:
            logging.disable(logging.NOTSET)
        model = onnx.load(path)
    for tensor in model.graph.initializer:
        if (name := tensor.name) in halved:
            values = onnx.numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, f"{name}/half"))
            cast = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    return model


def _replace(graph: Any, old: Any, new: Any) -> None:
    graph.copy_shape(old.output[0], new.output[0])
    graph.replace_all_inputs(old.output[0], new.output[0])


def _fuse_standardise(graph: Any, nodes: list[Any]) -> list[Any]:
    """`transformer.standardise` as one operation, in place of seven."""
    centred = OpTypePattern("Sub", "centred", ["*", "Mean"])
    variance = OpTypePattern("Mean", inputs=["Square", "*"])
    steadied = OpTypePattern("AddV2", inputs=[variance, OpTypePattern("Const", "epsilon")])
    pattern = OpTypePattern("Mul", "result", [centred, OpTypePattern("Rsqrt", inputs=[steadied])])
    for match in list(GraphMatcher(pattern).match_ops(nodes)):
        result, source = match.get_op("result"), match.get_op("centred").input[0]
        ones = np.ones(graph.get_shape(source)[-1], np.float32)
        gain = graph.make_const(f"{result.name}/gain", ones).output[0]
        epsilon = {"epsilon": match.get_op("epsilon").get_tensor_value()}
        _replace(graph, result, graph.make_node("LayerNormalization", [source, gain], epsilon))
    return graph.get_nodes()


def _fuse_gelu(graph: Any, nodes: list[Any]) -> list[Any]:
    """TensorFlow's GELU uses erfc, which ONNX lacks. This is the form that runtimes fuse."""
    half = OpTypePattern("Mul", "half", ["Const", "*"])
    for match in list(
        GraphMatcher(OpTypePattern("Mul", "result", [half, "Erfc"])).match_ops(nodes)
    ):
        result, source = match.get_op("result"), match.get_op("half").input[1]
        value = source
        for kind, other in (
            ("Div", 2**0.5),
            ("Erf", None),
            ("Add", 1),
            ("Mul", source),
            ("Mul", 0.5),
        ):
            if isinstance(other, float | int):
                other = graph.make_const(
                    f"{result.name}/{kind}", np.array(other, np.float32)
                ).output[0]
            node = graph.make_node(kind, [value, other] if other else [value])
            value = node.output[0]
        _replace(graph, result, node)
    return graph.get_nodes()
