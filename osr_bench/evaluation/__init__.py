"""Metrics, thresholds and statistics. NumPy only."""
