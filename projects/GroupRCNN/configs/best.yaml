# The default's heads, box fusion over three views, and SAM wherever validation shows that it helps.
_BASE_: default.yaml
MODEL:
  SAM:
    ENABLED: true
INPUT:
  VIEWS:
    VOTING: 3
    LABEL_ZOOM: 1.0
