"""From raw values to pooled vectors. Training and serving both run this code."""
