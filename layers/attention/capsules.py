"""Fully connected and convolutional capsule layers. One call is one routing step."""

import math
from typing import Any, Literal

import keras
from keras import ops

from bcn.layers.attention.routing import attend, pose_normalization
from bcn.layers.types import Shape, Tensor

Pose = Literal["matrix", "vector"]


@keras.saving.register_keras_serializable(package="bcn")
class DenseAttentionCapsules(keras.layers.Layer):
    """Capsules that hear from every child, each through its own weights.

    `AttentionCapsuleStack` repeats the step and chains layers.

    Args:
        capsules: number of parents.
        dim: entries of a parent's pose.
        pose: "matrix" reads a pose row by row as a square matrix P and votes P W, so children and
            parents have the same square `dim`. "vector" votes W p, for any two sizes.
        dropout: rate, on the summed votes.

    Call arguments:
        children: [batch, ..., child_dim]. The axes between are flattened.
        parents: [batch, capsules, dim] from the step before. Without them routing is uniform.

    Returns:
        Parents [batch, capsules, dim], and couplings [batch, children, capsules].
    """

    def __init__(
        self, capsules: int, dim: int, pose: Pose = "matrix", dropout: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if pose not in ("matrix", "vector"):
            raise ValueError(f"pose must be 'matrix' or 'vector', not {pose!r}.")
        self.capsules, self.dim, self.pose, self.dropout = capsules, dim, pose, dropout
        self.drop = keras.layers.Dropout(dropout, dtype=self.dtype_policy, name="dropout")
        self.normalization = pose_normalization(dim, self.dtype_policy)

    def _groups_shape(self, children_shape: Shape) -> Shape:
        """[batch, ..., children]: the routing problems, and the children in each."""
        return (children_shape[0], math.prod(children_shape[1:-1]))

    def _group(self, children: Tensor) -> Tensor:
        """The children in an order that reshapes to `_groups_shape`."""
        return children

    def build(self, children_shape: Shape) -> None:
        child_dim = children_shape[-1]
        # A vector pose is a matrix of one row, so both kinds share the arithmetic.
        self._rows = math.isqrt(self.dim) if self.pose == "matrix" else 1
        if self.pose == "matrix" and not self._rows**2 == self.dim == child_dim:
            raise ValueError(
                f"Matrix poses need one square size, not {child_dim} in and {self.dim} out. "
                "Use a size such as 16, or vector poses."
            )
        children, columns = self._groups_shape(children_shape)[-1], child_dim // self._rows
        self.kernel = self.add_weight(
            shape=(children, columns, self.capsules, self.dim // self._rows),
            initializer=keras.initializers.RandomNormal(
                stddev=math.sqrt(self.capsules / (children * columns))
            ),
            name="kernel",
        )
        self.normalization.build((None, self.capsules, self.dim))

    def call(
        self, children: Tensor, parents: Tensor | None = None, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        parents_shape, couplings_shape = self.compute_output_shape(children.shape)
        count, columns = self.kernel.shape[:2]
        matrices = ops.reshape(self._group(children), (-1, count, self._rows, columns))
        if parents is None:
            # Uniform routing is one matrix product; the votes are never stored.
            summed = ops.einsum("birx,ixjc->bjrc", matrices, self.kernel) / self.capsules
            couplings = ops.full(
                (ops.shape(matrices)[0], count, self.capsules), 1 / self.capsules, summed.dtype
            )
        else:
            votes = ops.einsum("birx,ixjc->bijrc", matrices, self.kernel)
            summed, couplings = attend(
                ops.reshape(votes, (-1, count, self.capsules, self.dim)),
                ops.reshape(parents, (-1, self.capsules, self.dim)),
            )
        summed = self.drop(ops.reshape(summed, (-1, self.capsules, self.dim)), training=training)
        return (
            ops.reshape(self.normalization(summed), (-1, *parents_shape[1:])),
            ops.reshape(couplings, (-1, *couplings_shape[1:])),
        )

    def compute_output_shape(self, children_shape: Shape) -> tuple[Shape, Shape]:
        groups = self._groups_shape(children_shape)
        return (*groups[:-1], self.capsules, self.dim), (*groups, self.capsules)

    def get_config(self) -> dict[str, Any]:
        names = ("capsules", "dim", "pose", "dropout")
        return super().get_config() | {name: getattr(self, name) for name in names}


@keras.saving.register_keras_serializable(package="bcn")
class ConvAttentionCapsules(DenseAttentionCapsules):
    """`DenseAttentionCapsules` on each window of a grid, with the weights shared by all windows.

    Each window is a routing problem of its own. Its children are ordered by row, column and type.

    Args:
        capsules: parents at each position.
        kernel_size, strides: of the square windows. There is no padding.

    Call arguments:
        children: [batch, rows, columns, types, child_dim].
        parents: [batch, rows', columns', capsules, dim], optional.

    Returns:
        Parents, and couplings [batch, rows', columns', kernel_size² * types, capsules].
    """

    def __init__(
        self, capsules: int, dim: int, kernel_size: int = 3, strides: int = 1, **kwargs: Any
    ) -> None:
        super().__init__(capsules, dim, **kwargs)
        self.kernel_size, self.strides = kernel_size, strides

    def _groups_shape(self, children_shape: Shape) -> Shape:
        batch, rows, columns, types, _ = children_shape
        if min(rows, columns) < self.kernel_size:
            raise ValueError(
                f"A window of {self.kernel_size} does not fit a grid of {rows}x{columns} capsules."
            )
        windows = [(size - self.kernel_size) // self.strides + 1 for size in (rows, columns)]
        return (batch, *windows, self.kernel_size**2 * types)

    def _group(self, children: Tensor) -> Tensor:
        size, step = self.kernel_size, self.strides
        rows, columns = (length - size + 1 for length in children.shape[1:3])
        shifted = [
            children[:, top : top + rows : step, left : left + columns : step]
            for top in range(size)
            for left in range(size)
        ]
        return ops.concatenate(shifted, axis=3)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "kernel_size": self.kernel_size, "strides": self.strides}
