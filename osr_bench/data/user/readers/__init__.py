"""A reader for each layout of users' files."""
