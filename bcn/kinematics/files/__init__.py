"""The files of a motion."""
