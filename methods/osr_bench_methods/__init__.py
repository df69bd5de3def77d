"""This package holds the built-in methods, which register and work as any plugin does."""
