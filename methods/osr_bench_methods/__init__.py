"""The built-in methods. They register and work exactly as any plugin does."""
