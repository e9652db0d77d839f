"""The pose networks. They use `keras.ops` alone, so they run on any Keras backend."""

from bcn.models.lifted import LiftedNetwork
from bcn.models.modern import ModernNetwork
from bcn.models.network import PoseNetwork
from bcn.models.paper import PaperNetwork

__all__ = ["LiftedNetwork", "ModernNetwork", "PaperNetwork", "PoseNetwork"]
