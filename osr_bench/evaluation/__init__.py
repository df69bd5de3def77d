"""Metrics, thresholds and statistics, as functions of arrays. This package imports no torch."""
