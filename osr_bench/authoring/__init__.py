"""Help the authors of methods to start, check and describe a method."""
