"""Hold, run and hash a user's code: the objects that a notebook passes, and Python files."""
