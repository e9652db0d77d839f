"""Capsules routed by inverted dot-product attention."""

from bcn.layers.attention.capsules import ConvAttentionCapsules, DenseAttentionCapsules
from bcn.layers.attention.primary import PrimaryAttentionCapsules
from bcn.layers.attention.routing import AttentionRouting
from bcn.layers.attention.stack import AttentionCapsuleStack

__all__ = [
    "AttentionCapsuleStack",
    "AttentionRouting",
    "ConvAttentionCapsules",
    "DenseAttentionCapsules",
    "PrimaryAttentionCapsules",
]
