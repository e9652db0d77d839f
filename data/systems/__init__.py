"""Readers and built-in data for image classification, multimodal routing and point clouds."""
