"""Errors, files, progress, settings and run folders. Knows nothing of poses."""
