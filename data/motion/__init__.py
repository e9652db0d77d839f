"""Sources of poses for the renderer: procedural activities and BVH motion capture."""
