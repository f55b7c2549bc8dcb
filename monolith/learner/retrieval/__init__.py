"""Trains the towers, the blend and the state by which a model recommends."""
