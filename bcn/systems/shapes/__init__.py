"""Geometric capsules for point clouds."""
