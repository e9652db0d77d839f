"""Image classification with inverted dot-product attention routing."""
