"""Datasets, their readers, the renderer and input pipelines. Knows nothing of models."""
