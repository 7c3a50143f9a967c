# The paper's architecture, narrowed until it trains on a few dozen images in minutes on a CPU.
_BASE_: ../base/group_rcnn.yaml
MODEL:
  TRUNK:
    NAME: resnet18.a1_in1k
  NECK:
    CHANNELS: 64
  RETINANET:
    NUM_CONVS: 2
  ANCHOR_GENERATOR:
    SIZES: [[16, 20, 25], [32, 40, 51], [64, 81, 102], [128, 161, 203], [256, 323, 406]]
  GROUP_PROPOSALS:
    GROUP_SIZE: 16
  ROI_BOX_HEAD:
    FC_DIM: 256
INPUT:
  MIN_SIZE_TRAIN: (224, 256, 288)
  MIN_SIZE_TEST: 256
  CROP:
    ENABLED: false
SOLVER:
  OPTIMIZER: AdamW
  IMS_PER_BATCH: 1
  REFERENCE_BATCH: 0
  BASE_LR: 0.0005
  TRUNK_LR_FACTOR: 0.5
  WEIGHT_DECAY: 0.05
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 100
  MAX_ITER: 1000
