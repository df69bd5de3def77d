"""A matrix of settings becomes jobs. No torch."""
