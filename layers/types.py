"""Names for annotations, since a tensor's class depends on the Keras backend."""

from typing import Any, TypeAlias

Tensor: TypeAlias = Any
Shape: TypeAlias = tuple[Any, ...]
