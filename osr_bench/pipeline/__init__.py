"""Carry out one job, from its network to its record. Read `stages.py` first."""
