"""The user's code in this process: objects that a notebook passes, and Python files."""
