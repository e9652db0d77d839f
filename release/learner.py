"""The compiled functions that train a `LiftedNetwork` and its detector on Keras' JAX backend."""

import functools
import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np

from bcn.config import LiftedConfig
from bcn.models import LiftedNetwork, detector, lifted
from release.crops import Batch
from release.recipe import BatchSpec, Stage
from release.weights import Weights, get_weights

# Depth is the largest error, and a long schedule can afford to weigh it more than fine-tuning does.
POSE_WEIGHTS = lifted.LOSS_WEIGHTS | {"pose_2d": 0.7, "depth": 60.0, "lifting": 0.25}
POSE_BATCH_UNIT = 128  # a batch of crops counts by its size over this
DETECTION_WEIGHT, LIFTING_WEIGHT = 0.3, 2.0
# Tracking compares people by the first tap's features, so they are held near those of the start.
ANCHOR_WEIGHT = 3.0
BETA_1, BETA_2, MAX_GRADIENT_NORM, WEIGHT_DECAY = 0.9, 0.99, 40.0, 0.05
EVALUATED = ("seen_2d", "depth", "miss_2d", "view_logit", "unoccluded_logit", "person_logit")


def compute_fused_attention(qkv: jax.Array) -> jax.Array:
    return jax.nn.dot_product_attention(*jnp.split(qkv, 3, axis=2), implementation="cudnn")


def compute_rates(weights: Weights, stage: Stage) -> Weights:
    """Returns each weight's peak learning rate.

    The backbone's matrices have absorbed layer norms and layer scales, which scale their rows and
    columns by orders of magnitude. So an entry's rate is proportional to those scales.
    """
    rates = {}
    for path, array in weights.items():
        rates[path] = np.float32(stage.head_rate)
        if "/backbone/" in path:
            block = re.search(r"block_(\d+)", path)
            squares = np.square(array) + 1e-10
            variance = squares.mean()
            if path.endswith("kernel"):
                variance = np.outer(squares.mean(axis=1), squares.mean(axis=0)) / variance
            factor = stage.rate_decay ** (11 - int(block[1]) if block else 12)
            rates[path] = np.float32(stage.backbone_rate * factor * np.sqrt(variance))
    return rates


@functools.partial(jax.jit, donate_argnums=(0, 1, 2))
def apply_adamw(
    weights: Weights, moments: Weights, gradients: Weights, rates: Weights, factor: Any, step: Any
) -> tuple[Weights, Weights, Weights, jax.Array]:
    """Returns weights and moments after update `step` (from 1), zero gradients, and the norm."""
    norm = jnp.sqrt(sum(jnp.vdot(gradient, gradient) for gradient in gradients.values()))
    scale = jnp.minimum(1, MAX_GRADIENT_NORM / norm)
    weights, moments = dict(weights), dict(moments)
    for path, gradient in gradients.items():
        gradient = jnp.where(jnp.isfinite(norm), scale * gradient, 0)
        mean = BETA_1 * moments[path][0] + (1 - BETA_1) * gradient
        square = BETA_2 * moments[path][1] + (1 - BETA_2) * gradient**2
        update = mean / (1 - BETA_1**step) / (jnp.sqrt(square / (1 - BETA_2**step)) + 1e-9)
        if path.endswith("kernel") and "/backbone/" not in path:
            update += WEIGHT_DECAY * weights[path] * (square > 0)  # unused weights stay as they are
        weights[path] -= factor * rates[path] * update
        moments[path] = mean, square
    return weights, moments, jax.tree.map(jnp.zeros_like, gradients), norm


class Learner:
    """Pure functions of a network's weights.

    Attributes:
        weights: The present ones, by path.
        gradient_functions: For each of the stage's batches, once `compile` has been called, a
            function from (weights, starting weights, gradients, batch, seed) to the gradients with
            that batch's added, and its losses.
    """

    def __init__(self, config: LiftedConfig, stage: Stage, start: Weights) -> None:
        on_gpu = jax.default_backend() == "gpu"
        self.stage = stage
        self.network = LiftedNetwork(config, dtype="mixed_bfloat16" if on_gpu else "float32")
        self.detector = detector.Detector(config)
        if on_gpu:
            for block in (*self.network.backbone.blocks, *self.network.blocks):
                block.attention_function = compute_fused_attention
        self._variables = [*self.network.weights, *self.detector.weights]
        self.weights = get_weights(self.network, self.detector) | start
        if len(self.weights) != len(self._variables):
            raise ValueError("start holds weights that the network of this config does not have.")
        self.gradient_functions: dict[BatchSpec, Future] = {}
        self.predict = jax.jit(self._predict)

    @contextmanager
    def _use_weights(self, weights: Weights, seed: Any = 0) -> Iterator[None]:
        mapping = [(variable, weights[variable.path]) for variable in self._variables]
        seed_state = jnp.array([seed, 0], "uint32")
        mapping += [(v, seed_state) for v in self.network.variables if "seed_generator" in v.path]
        with keras.StatelessScope(mapping):
            yield

    def _predict(self, weights: Weights, images: jax.Array) -> Batch:
        with self._use_weights(weights):
            encoding = self.network.encode({"images": images / 255})
            pose_3d_mm = self.network.decode(encoding)["keypoint_pose_3d_mm"]
        return {name: encoding[name] for name in EVALUATED} | {"pose_3d_mm": pose_3d_mm}

    def _compute_pose_loss(self, spec: BatchSpec, batch: Batch, seed: Any) -> tuple[Any, Batch]:
        keep_rates = 1 - np.linspace(0, self.stage.drop_rate, len(self.network.backbone.blocks))
        is_kept = jax.random.bernoulli(
            jax.random.key(seed), keep_rates, (spec.size, len(keep_rates))
        )
        inputs = batch | {"images": batch["images"] / 255, "block_scales": is_kept / keep_rates}
        encoding = self.network.encode(inputs, True)
        lifted_poses = self.network.lifter.decode(encoding, True)
        logs = self.network.compute_losses(encoding, lifted_poses, inputs)
        total = sum(weight * logs[f"loss_{task}"] for task, weight in POSE_WEIGHTS.items())
        return spec.size / POSE_BATCH_UNIT * total, logs

    def _compute_detection_loss(self, start: Weights, batch: Batch) -> tuple[Any, Batch]:
        features = self.network.backbone(batch["images"] / 255, batch["patches"])
        with self._use_weights(start):
            start_features = self.network.backbone(batch["images"] / 255, batch["patches"])
        logs = self.detector.compute_vote_losses(self.detector(features, batch["patches"]), batch)
        total = sum(detector.LOSS_WEIGHTS[name] * loss for name, loss in logs.items())
        drift = (features - start_features)[..., : self.network.config.backbone_width]
        logs["anchor"] = jnp.square(drift).mean()
        return DETECTION_WEIGHT * total + ANCHOR_WEIGHT * logs["anchor"], logs

    def _add_gradients(
        self,
        spec: BatchSpec,
        weights: Weights,
        start: Weights,
        gradients: Weights,
        batch: Batch,
        seed: Any,
    ) -> tuple[Weights, Batch]:
        def compute_loss(weights: Weights) -> tuple[Any, Batch]:
            with self._use_weights(weights, seed):
                if spec.task == "pose":
                    return self._compute_pose_loss(spec, batch, seed)
                if spec.task == "detection":
                    return self._compute_detection_loss(start, batch)
                losses = jax.tree.map(jnp.mean, self.network.compute_lifter_losses(batch, True))
                return LIFTING_WEIGHT * losses["total"], losses

        added, logs = jax.grad(compute_loss, has_aux=True)(weights)
        return jax.tree.map(jnp.add, gradients, added), logs

    def compile(self, examples: dict[BatchSpec, Batch], executor: ThreadPoolExecutor) -> None:
        """Starts compiling `gradient_functions`, each for the shapes of its example batch."""

        def compile_function(spec: BatchSpec, arguments: tuple) -> Any:
            function = jax.jit(functools.partial(self._add_gradients, spec), donate_argnums=2)
            return function.lower(*arguments).compile()

        for spec, batch in examples.items():
            arguments = (self.weights, self.weights, self.weights, batch, np.uint32(0))
            shapes = jax.tree.map(
                lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), arguments
            )
            self.gradient_functions[spec] = executor.submit(compile_function, spec, shapes)
