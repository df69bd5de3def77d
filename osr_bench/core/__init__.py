"""The base of the harness: options, files, schemas, progress, plugins and hashes of code."""
