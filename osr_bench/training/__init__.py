"""Recipes, backbones, augmentation and the one training loop."""
