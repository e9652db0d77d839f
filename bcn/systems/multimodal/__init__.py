"""Multimodal routing and its explanations."""
