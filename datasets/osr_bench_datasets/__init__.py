"""The built-in data sets. They register and work exactly as any plugin does."""
