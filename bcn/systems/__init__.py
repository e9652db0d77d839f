"""Capsule systems beside pose: image classification, multimodal routing and 3D shapes."""
