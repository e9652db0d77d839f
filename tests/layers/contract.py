"""What every layer of the package promises, whatever it computes."""

import tempfile
from pathlib import Path

import keras
import numpy as np
from keras import ops, tree


def as_numpy(tensors):
    return [ops.convert_to_numpy(ops.cast(tensor, "float32")) for tensor in tree.flatten(tensors)]


def _run(model, arrays):
    """JAX compiles a whole model sooner than each of its operations, and TensorFlow does not."""
    return as_numpy((model.predict_on_batch if keras.backend.backend() == "jax" else model)(arrays))


def check_layer_contract(layer_class, options, *inputs, per_sample=True):
    """Checks `layer_class(**options)(*inputs)`, for float32 arrays (or lists) with a batch axis."""
    layer = layer_class(**options)
    config = layer.get_config()
    assert layer_class.from_config(config).get_config() == config
    assert all(name in config for name in options)

    symbols = tree.map_structure(lambda array: keras.Input(array.shape[1:]), list(inputs))
    model = keras.Model(tree.flatten(symbols), tree.flatten(layer(*symbols)))
    arrays = tree.flatten(inputs)
    outputs = as_numpy(layer(*tree.map_structure(ops.convert_to_tensor, inputs)))
    for symbol, output in zip(model.outputs, outputs, strict=True):
        assert tuple(symbol.shape[1:]) == output.shape[1:]
        assert np.isfinite(output).all()

    if per_sample:
        alone = _run(model, [array[:1] for array in arrays])
        for first, whole in zip(alone, outputs, strict=True):
            np.testing.assert_allclose(first, whole[:1], atol=1e-4)

    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model.keras")
        loaded = keras.saving.load_model(Path(folder) / "model.keras")
    for again, output in zip(as_numpy(loaded(arrays)), outputs, strict=True):
        np.testing.assert_allclose(again, output, atol=1e-5)

    half = layer_class(**options, dtype="mixed_bfloat16")
    for output in _run(keras.Model(tree.flatten(symbols), tree.flatten(half(*symbols))), arrays):
        assert np.isfinite(output).all()

    _check_gradients_at_zero(layer, symbols, arrays)


def _check_gradients_at_zero(layer, symbols, arrays):
    """One compiled step on zeros. A learned shift before the layer receives its input gradient."""
    shifted = tree.map_structure(lambda symbol: _Shift()(symbol), symbols)
    total = sum(ops.sum(output) for output in tree.flatten(layer(*shifted)))
    model = keras.Model(tree.flatten(symbols), ops.reshape(total, (1, 1)))
    model.compile("sgd", "mse", jit_compile=True)
    model.train_on_batch([np.zeros_like(array[:1]) for array in arrays], np.ones((1, 1)))
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


class _Shift(keras.layers.Layer):
    def build(self, shape):
        self.shift = self.add_weight(shape=shape[1:], initializer="zeros")

    def call(self, inputs):
        return inputs + self.shift
