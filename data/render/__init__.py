"""Rendered people, drawn with array operations alone on any Keras backend."""
