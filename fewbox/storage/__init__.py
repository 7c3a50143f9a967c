"""Run directories, and the corrections and snapshots stored in them."""
