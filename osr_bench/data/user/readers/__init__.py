"""This package has a reader for each layout of users' files. `sources` chooses among them."""
