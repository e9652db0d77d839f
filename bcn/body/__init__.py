"""The skeleton, its geometry, and the crop around a person."""
