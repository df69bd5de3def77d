"""This package trains networks and runs them, on the hardware that a run was given."""
