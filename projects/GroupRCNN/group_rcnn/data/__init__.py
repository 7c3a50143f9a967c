"""Mappers, batches and the registered data sets."""
