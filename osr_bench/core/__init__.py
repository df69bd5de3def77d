"""Files, schemas, settings, progress, the plugin registry and hashes of code."""
