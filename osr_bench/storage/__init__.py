"""Checked entries on disk, for the cache and the data folder."""
