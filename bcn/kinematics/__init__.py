"""From a track of poses to one skeleton, its path, its angles and their files."""
