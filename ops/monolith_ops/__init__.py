"""Python wrappers of the C++ table and kernels. Importing this does not import TensorFlow."""
