"""Tensor functions and layers that are independent of any config."""
