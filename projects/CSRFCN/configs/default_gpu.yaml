# What the default becomes on a GPU: the backbone's last blocks train too, on every image.
_BASE_: default.yaml
MODEL:
  TRUNK:
    TUNED_LEVELS: 4
INPUT:
  VIEWS:
    MAX_TOTAL: 1000000
    VARY_UP_TO: 1000000
SOLVER:
  TRUNK_LR_FACTOR: 0.01
  IMS_PER_BATCH: 8
  EPOCHS: 24.0
  MAX_ITER: 30000
  CHECKPOINT_PERIOD: 1000
