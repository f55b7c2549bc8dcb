"""The `monolith` command. Commands import TensorFlow only once they need it."""
