"""Calls a traced function without binding its arguments, which can cost more than its graph."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def unchecked(function: Any) -> Callable:
    """Of a concrete function. Its arguments must be tensors, nested as it was traced."""
    function.add_to_graph()
    types, captured = [output.dtype for output in function.outputs], function.captured_inputs

    def call(*arguments: Any) -> list[tf.Tensor]:
        """Its outputs are flat."""
        inputs = [*tf.nest.flatten(arguments), *captured]
        return tf.raw_ops.StatefulPartitionedCall(args=inputs, Tout=types, f=function)

    return call
