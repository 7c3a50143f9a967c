"""The work behind `label`, `train` and `detect`. Only the `*run` modules import torch."""
