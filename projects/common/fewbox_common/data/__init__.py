"""Typed samples, their views, batches and caches."""
