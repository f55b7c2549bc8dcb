"""The serving side: copies of a model that follow training, and scoring with them."""
