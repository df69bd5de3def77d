"""The closed-set classifier that post-hoc methods share: its sources, its parts and its weights."""
