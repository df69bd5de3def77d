"""Offer every command as a Python call. Import the calls from `osr_bench` itself."""
