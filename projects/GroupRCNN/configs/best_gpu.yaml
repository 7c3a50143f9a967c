_BASE_: default_gpu.yaml
MODEL:
  SAM:
    ENABLED: true
INPUT:
  VIEWS:
    VOTING: 3
