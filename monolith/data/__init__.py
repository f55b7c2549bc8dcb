"""From files and frames to batches, in the order of training."""
