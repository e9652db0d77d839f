"""Multimodal routing: features of each subset of modalities, routed to one concept per class."""

from bcn.layers.multimodal.encoders import MultimodalSequenceEncoder, MultimodalVectorEncoder
from bcn.layers.multimodal.routing import FeaturePresence, MultimodalRouting
from bcn.layers.multimodal.transformer import CrossModalTransformer

__all__ = [
    "CrossModalTransformer",
    "FeaturePresence",
    "MultimodalRouting",
    "MultimodalSequenceEncoder",
    "MultimodalVectorEncoder",
]
