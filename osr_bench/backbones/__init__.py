"""The closed-set classifier that post-hoc methods share: its kinds, and its starting weights."""
