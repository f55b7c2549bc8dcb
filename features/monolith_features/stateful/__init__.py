"""Models that keep more than weights: features with memory, attributes, and retrieval's state."""
