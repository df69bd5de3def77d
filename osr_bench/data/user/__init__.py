"""A user's own data: its description, its checks and its split into parts."""
