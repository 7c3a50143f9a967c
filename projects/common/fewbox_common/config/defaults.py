"""The config keys that both projects share."""

from detectron2.config import CfgNode

DEFAULT_SIDE = 388

# The keys, or whole sections, that the code reads: always (under ""), or where each KEY VALUE pair
# of the condition holds. Setting any other key is refused.
type KeyTable = dict[str, str]
COMMON_KEYS: KeyTable = {
    "": """VERSION SEED OUTPUT_DIR CUDNN_BENCHMARK TEST.EVAL_PERIOD DATASETS.TRAIN
        DATASETS.TEST DATASETS.IMAGES DATALOADER.NUM_WORKERS MODEL.META_ARCHITECTURE MODEL.WEIGHTS
        MODEL.DEVICE MODEL.PRECISION MODEL.PRETRAINED MODEL.TRUNK MODEL.BACKBONE.NAME
        MODEL.ROI_HEADS.NUM_CLASSES SOLVER.OPTIMIZER SOLVER.LR_SCHEDULER_NAME SOLVER.BASE_LR
        SOLVER.BIAS_LR_FACTOR SOLVER.TRUNK_LR_FACTOR SOLVER.REFERENCE_BATCH SOLVER.IMS_PER_BATCH
        SOLVER.GROW_BATCH SOLVER.EPOCHS SOLVER.MIN_ITER SOLVER.MAX_ITER SOLVER.WARMUP_ITERS
        SOLVER.WARMUP_FACTOR SOLVER.WARMUP_METHOD SOLVER.WEIGHT_DECAY SOLVER.WEIGHT_DECAY_NORM
        SOLVER.WEIGHT_DECAY_BIAS SOLVER.MAX_GRADIENT_NORM SOLVER.CLIP_GRADIENTS.ENABLED SOLVER.AMP
        SOLVER.SMALL_STEPS SOLVER.CHECKPOINT_PERIOD""",
    "SOLVER.OPTIMIZER SGD": "SOLVER.MOMENTUM SOLVER.NESTEROV",
    "SOLVER.LR_SCHEDULER_NAME WarmupMultiStepLR": "SOLVER.GAMMA",
    "SOLVER.LR_SCHEDULER_NAME WarmupMultiStepLR SOLVER.EPOCHS nonzero": "SOLVER.DROP_EPOCHS",
    "SOLVER.LR_SCHEDULER_NAME WarmupMultiStepLR SOLVER.EPOCHS 0.0": "SOLVER.STEPS",
    "SOLVER.CLIP_GRADIENTS.ENABLED True": "SOLVER.CLIP_GRADIENTS",
    "MODEL.BACKBONE.NAME TimmTrunk": "",
    "MODEL.NECK.NAME ProjectionNeck": "MODEL.NECK.CHANNELS MODEL.NECK.DROPOUT",
    "INPUT.MAPPER ViewMapper": "INPUT.VIEWS DATALOADER.ASPECT_RATIO_GROUPING",
}
# What every META_ARCH of the two projects reads.
META_ARCH_KEYS = """INPUT.MAPPER MODEL.NECK.NAME MODEL.PROPOSAL_GENERATOR.NAME MODEL.ROI_HEADS.NAME
    SOLVER.HELD_OUT_SHARE SOLVER.HELD_OUT_OBJECTS CACHE"""


def add_common_config(cfg: CfgNode) -> None:
    cfg.SEED = 0
    cfg.INPUT.FORMAT = "RGB"
    cfg.MODEL.DEVICE = "auto"  # CUDA if it is available, else the CPU
    cfg.MODEL.PRECISION = "auto"  # or fp32, bf16, fp16
    cfg.MODEL.PRETRAINED = True  # False initialises every network randomly

    # With this directory, DATASETS.TRAIN and TEST may name annotation files as well as data sets.
    cfg.DATASETS.IMAGES = ""
    cfg.DATASETS.TRUTH = ()  # ground truth for the images of DATASETS.TEST, only for scoring

    cfg.MODEL.BACKBONE.NAME = "TimmTrunk"
    cfg.MODEL.TRUNK = CfgNode()
    cfg.MODEL.TRUNK.NAME = "vit_small_patch14_dinov2.lvd142m"  # any timm model
    cfg.MODEL.TRUNK.WEIGHTS = ""  # a directory with model.safetensors; empty for the hub
    cfg.MODEL.TRUNK.OUT_INDICES = []  # timm's feature levels; empty selects three
    # The number of timm's feature levels that train, counted from the deepest. With 0 the backbone
    # is frozen, and its features are cached.
    cfg.MODEL.TRUNK.TUNED_LEVELS = 0
    cfg.MODEL.TRUNK.FOLD_BATCH_NORM = False  # into a ResNet's convolutions: equivalent, and faster

    cfg.MODEL.NECK = CfgNode()
    cfg.MODEL.NECK.NAME = "ProjectionNeck"
    cfg.MODEL.NECK.CHANNELS = 64
    cfg.MODEL.NECK.MAPS = 1  # one per ensemble member; 0 derives it from the boxes' sizes
    cfg.MODEL.NECK.DROPOUT = 0.5

    cfg.CACHE = CfgNode()
    cfg.CACHE.DIR = ""  # empty: a directory in OUTPUT_DIR, deleted after training
    cfg.CACHE.MAX_GB = 8.0

    cfg.INPUT.VIEWS = CfgNode()
    cfg.INPUT.VIEWS.SIDE = DEFAULT_SIDE  # the backbone's input has about SIDE x SIDE pixels
    cfg.INPUT.VIEWS.PER_IMAGE = 6  # fixed training views of an image or tile
    cfg.INPUT.VIEWS.MAX_TOTAL = 1800  # over all images, since each costs a backbone pass
    # Derived from the boxes' sizes unless TILE_SCALE is set: see data/views.py.
    cfg.INPUT.VIEWS.TILE_SCALE = 0.0
    cfg.INPUT.VIEWS.TILE_MARGIN = 0.0
    cfg.INPUT.VIEWS.TILE_ABOVE_OBJECTS = 0

    cfg.SOLVER.OPTIMIZER = "SGD"  # or AdamW
    cfg.SOLVER.WEIGHT_DECAY_NORM = None  # as for WEIGHT_DECAY_BIAS, None means WEIGHT_DECAY
    cfg.SOLVER.MAX_GRADIENT_NORM = 0.0  # over all parameters; 0 disables this clipping
    cfg.SOLVER.SMALL_STEPS = False  # for a narrow model on a CPU: see engine/delayed_gradients.py
    cfg.SOLVER.GROW_BATCH = False  # to its least multiple that the processes can share evenly
    cfg.SOLVER.TRUNK_LR_FACTOR = 1.0
    cfg.SOLVER.REFERENCE_BATCH = 0  # if set, BASE_LR is for this batch size and scales linearly
    # If set, the step count follows from the data, between MIN_ITER and MAX_ITER.
    cfg.SOLVER.EPOCHS = 0.0
    cfg.SOLVER.MIN_ITER = 1
    cfg.SOLVER.DROP_EPOCHS = []  # with EPOCHS, these replace STEPS
    # The fraction of boxed images in the validation split, which joins training for the last steps.
    cfg.SOLVER.HELD_OUT_SHARE = 0.0
    cfg.SOLVER.HELD_OUT_OBJECTS = 0  # to reach this count, that fraction grows by up to two thirds
