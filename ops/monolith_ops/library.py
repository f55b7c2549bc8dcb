"""The compiled ops. ops/tf describes each one's inputs and outputs."""

import importlib.util

import tensorflow as tf

from monolith_ops.startup import load_tensorflow

load_tensorflow()
_found = importlib.util.find_spec("monolith_ops._ops")
if _found is None:
    raise ImportError("Monolith's ops are not built. Run `make install` in the checkout.")
ops = tf.load_op_library(_found.origin)
