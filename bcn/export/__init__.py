"""Models for other programs to load: SavedModel, ONNX and LiteRT."""
