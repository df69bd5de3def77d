"""Render results as tables, figures and the leaderboard."""
