"""Scoring pose models: test sets, errors, and the quality of error bars."""
