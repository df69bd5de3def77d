"""From a matrix of settings to records on disk."""
