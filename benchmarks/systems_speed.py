"""CPU time of a forward and backward pass of the three systems' layers, against direct forms.

python -m benchmarks.systems_speed
"""

import time
from collections.abc import Callable

from bcn.backend import start_tensorflow

start_tensorflow()

import keras  # noqa: E402
import tensorflow as tf  # noqa: E402
from keras import ops  # noqa: E402

from bcn.layers import attention, geometric, multimodal  # noqa: E402
from bcn.layers.geometric.parts import starting_poses  # noqa: E402
from bcn.layers.geometric.poses import random_turns  # noqa: E402
from bcn.layers.types import Tensor  # noqa: E402

REPEATS = 5
SEED = keras.random.SeedGenerator(0)

Forward = Callable[..., Tensor]


def seconds(forward: Forward, layer: keras.Layer, inputs: list[Tensor]) -> tuple[float, Tensor]:
    @tf.function
    def step(*inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        with tf.GradientTape() as tape:
            output = forward(*inputs)
        return output, tape.gradient(output, layer.trainable_weights)

    output, times = step(*inputs)[0], []
    for _ in range(REPEATS):
        started = time.process_time()
        step(*inputs)
        times.append(time.process_time() - started)
    return min(times), output


def report(title: str, ours: tuple[float, Tensor], direct: tuple[float, Tensor]) -> None:
    gap = float(ops.median(ops.abs(ours[1] - direct[1])))
    print(
        f"{title}: {ours[0] * 1e3:.0f} ms against {direct[0] * 1e3:.0f} ms, "
        f"{direct[0] / ours[0]:.1f}x; median difference {gap:.1g}"
    )


def capsule_layers() -> None:
    layers = [attention.ConvAttentionCapsules(32, 16, strides=stride) for stride in (2, 1)]
    stack = attention.AttentionCapsuleStack([*layers, attention.DenseAttentionCapsules(10, 16)])
    inputs = [keras.random.normal((4, 16, 16, 32, 16), seed=SEED)]
    stack.build(inputs[0].shape)

    def with_stored_votes(children: Tensor) -> Tensor:
        """Routing from parents of zero stores every vote."""
        for layer in stack.capsule_layers:
            below, (shape, _) = children, layer.compute_output_shape(children.shape)
            children, _ = layer(below, ops.zeros(shape))
        return layer(below, children)[0]

    ours = seconds(lambda children: stack(children)[0], stack, inputs)
    report("CIFAR-10 capsules, batch 4", ours, seconds(with_stored_votes, stack, inputs))


def cross_modal_transformer() -> None:
    layer = multimodal.CrossModalTransformer()
    inputs = [keras.random.normal((8, 50, 200), seed=SEED) for _ in range(2)]
    layer.build(inputs[0].shape)

    def with_every_query(target: Tensor, source: Tensor) -> Tensor:
        hidden, keys = layer._embed(target), layer._embed(source)
        for block in layer.blocks:
            hidden = block(hidden, keys, causal=True)
        return layer.normalization(hidden)[:, -1]

    direct = seconds(with_every_query, layer, inputs)
    report("Cross-modal Transformer, batch 8", seconds(layer, layer, inputs), direct)


def points_to_parts() -> None:
    points = keras.random.uniform((8, 512, 3), -0.7, 0.7, seed=SEED)
    inputs = [points, starting_poses(points, 16, SEED), random_turns((8, 16, 2), 45, SEED)]
    results = []
    for neighbours in (64, None):
        keras.utils.set_random_seed(0)
        layer = geometric.PointsToParts(rounds=2, neighbours=neighbours, extent=0.3)
        layer.build(points.shape)
        results.append(seconds(lambda *inputs, layer=layer: layer(*inputs)[1], layer, inputs))
    report("Points to parts, batch 8", *results)


if __name__ == "__main__":
    capsule_layers()
    cross_modal_transformer()
    points_to_parts()
