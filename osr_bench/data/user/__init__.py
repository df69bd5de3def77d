"""Read a user's own data, check it, and divide it into parts."""
