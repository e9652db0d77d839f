"""Capsule layers for any Keras 3 model, on any backend. Importing this package registers them."""

from bcn.layers import attention, geometric, multimodal
from bcn.layers.attention import AttentionRouting
from bcn.layers.capsule_encapsulate import CapsuleEncapsulate
from bcn.layers.inverse_graphics import InverseGraphics
from bcn.layers.joint_capsules import JointCapsules
from bcn.layers.log_variance_weighting import LogVarianceWeighting
from bcn.layers.monte_carlo_dropout import MonteCarloDropout
from bcn.layers.routing_by_agreement import RoutingByAgreement
from bcn.layers.squash import squash

__all__ = [
    "AttentionRouting",
    "CapsuleEncapsulate",
    "InverseGraphics",
    "JointCapsules",
    "LogVarianceWeighting",
    "MonteCarloDropout",
    "RoutingByAgreement",
    "attention",
    "geometric",
    "multimodal",
    "squash",
]
