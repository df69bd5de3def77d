"""Download, import, verify, read and split data."""
