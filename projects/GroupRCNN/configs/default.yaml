# For a few boxed images and no GPU: a frozen backbone, cached features and narrow heads.
VERSION: 2
MODEL:
  TRUNK:
    NAME: vit_small_patch14_dinov2.lvd142m
  NECK:
    NAME: ProjectionNeck
    MAPS: 0
  PROPOSAL_GENERATOR:
    NAME: SizeProposals
  ROI_HEADS:
    NAME: EdgeCascadeHeads
INPUT:
  MAPPER: ViewMapper
  MEASURE_CLICKS: true
  VIEWS:
    SIDE: 0
SOLVER:
  OPTIMIZER: AdamW
  BASE_LR: 0.002
  WEIGHT_DECAY: 0.3
  MAX_GRADIENT_NORM: 5.0
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 150
  IMS_PER_BATCH: 4
  GROW_BATCH: true
  EPOCHS: 40.0
  MIN_ITER: 3300
  MAX_ITER: 4200
  SMALL_STEPS: true
  HELD_OUT_SHARE: 0.2
  HELD_OUT_OBJECTS: 150
  CHECKPOINT_PERIOD: 200
