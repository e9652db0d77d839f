"""The paper network's weights under the names in the authors' checkpoints."""

from collections.abc import Callable

import keras
import numpy as np

from bcn.core.errors import InputError
from bcn.models.paper import PaperNetwork


def authors_variables(network: PaperNetwork) -> dict[str, list[keras.Variable]]:
    """The weights under the authors' names, less the log variances. A list stands side by side."""
    layers: dict[str, keras.layers.Layer] = {}
    for number, block in enumerate(network.blocks, start=1):
        layers |= {f"CNN/conv{number}": block.convolution, f"CNN/Identity{number}": block.shortcut}
    heads = {"FC_2D": network.head_2d, "FC_3D": network.head_3d, "Recons": network.head_maps}
    for scope, head in heads.items():
        for index, layer in enumerate([*head.hidden, head.final]):
            layers[f"{scope}/dense" + (f"_{index}" if index else "")] = layer
    variables = {
        f"CapsNet/{scope}/{name}": [w for w in layer.weights if w.name.startswith(name)]
        for scope, layer in layers.items()
        for name in ("kernel", "bias")
    }
    variables["CapsNet/Routing/Weight_W"] = [network.inverse_graphics.a]
    if network.config.prior:
        variables["CapsNet/Routing/Weight_Winv"] = [network.inverse_graphics.b]
    return variables


def assign_authors_weights(network: PaperNetwork, read: Callable[[str], np.ndarray]) -> None:
    for name, parts in authors_variables(network).items():
        value, widths = read(name).squeeze(), [part.shape[-1] for part in parts]
        shape = (*parts[0].shape[:-1], sum(widths))
        if value.shape != shape or not np.isfinite(value).all():
            raise InputError(
                f"{name} has shape {value.shape} or is not finite; the paper's network needs "
                f"{shape}. Is this a checkpoint of the authors' released model?"
            )
        for part, columns in zip(parts, np.split(value, np.cumsum(widths)[:-1], -1), strict=True):
            part.assign(columns)
