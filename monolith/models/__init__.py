"""Built-in towers. Each is a plain Keras model from pooled features to logits."""

from monolith.models.deepfm import DeepFM

__all__ = ["DeepFM"]
