"""Slow and obvious models of what the fast code must compute. They share no code with it."""
