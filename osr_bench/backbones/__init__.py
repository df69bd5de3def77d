"""This package builds the backbone: the closed-set classifier that post-hoc methods share."""
