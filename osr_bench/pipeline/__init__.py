"""One job, from its network to its record."""
