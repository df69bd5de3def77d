"""Render results as figures."""
