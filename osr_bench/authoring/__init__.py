"""Help for the authors of methods."""
