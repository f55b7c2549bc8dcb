"""Finds a few hundred candidates among all items, and orders them."""
