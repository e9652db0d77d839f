"""Geometric capsules: a rigid pose with a feature that does not depend on it."""

from bcn.layers.geometric.agreement import MultiViewAgreement
from bcn.layers.geometric.axes import AxesAgreement
from bcn.layers.geometric.folding import FoldingDecoder
from bcn.layers.geometric.objects import ObjectToParts, PartsToObject
from bcn.layers.geometric.parts import PointsToParts

__all__ = [
    "AxesAgreement",
    "FoldingDecoder",
    "MultiViewAgreement",
    "ObjectToParts",
    "PartsToObject",
    "PointsToParts",
]
