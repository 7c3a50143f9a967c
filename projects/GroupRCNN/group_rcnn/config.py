from detectron2.config import CfgNode
from torch import nn

from fewbox_common.config.defaults import META_ARCH_KEYS, add_common_config
from fewbox_common.config.project import Project
from group_rcnn.postprocessing.calibration import Calibration
from group_rcnn.postprocessing.sam import SamRefiner

RESIZE_KEYS = """INPUT.MIN_SIZE_TRAIN INPUT.MIN_SIZE_TRAIN_SAMPLING INPUT.MAX_SIZE_TRAIN
    INPUT.MIN_SIZE_TEST INPUT.MAX_SIZE_TEST INPUT.RANDOM_FLIP"""
STUDENT_KEYS = f"""{RESIZE_KEYS} MODEL.PIXEL_MEAN MODEL.PIXEL_STD MODEL.NECK.CHANNELS
    DATASETS.PSEUDO_BOXES SOLVER.STRONG_WEIGHT TEST.DETECTIONS_PER_IMAGE"""
ANCHOR_KEYS = """MODEL.ANCHOR_GENERATOR.NAME MODEL.ANCHOR_GENERATOR.SIZES
    MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS MODEL.ANCHOR_GENERATOR.OFFSET"""
SUPPORTED_KEYS = {
    "MODEL.META_ARCHITECTURE GroupRCNN": f"""{META_ARCH_KEYS} MODEL.SAM.ENABLED DATASETS.TRUTH
        SOLVER.SELF_TRAINING_WEIGHT INPUT.CLICK_DEVIATION INPUT.UNIFORM_CLICK_SHARE""",
    "MODEL.META_ARCHITECTURE FCOSStudent": f"{STUDENT_KEYS} MODEL.RETINANET.NUM_CONVS",
    "MODEL.META_ARCHITECTURE GeneralizedRCNN": f"""{STUDENT_KEYS} {ANCHOR_KEYS} MODEL.RPN
        MODEL.PROPOSAL_GENERATOR MODEL.ROI_HEADS MODEL.ROI_BOX_HEAD""",
    "MODEL.SAM.ENABLED True": "MODEL.SAM.WEIGHTS",
    "INPUT.MAPPER AugmentingMapper": f"{RESIZE_KEYS} INPUT.CROP",
    "MODEL.BACKBONE.NAME build_timm_fpn_backbone": "",
    "MODEL.BACKBONE.NAME build_timm_fcos_backbone": "",
    "MODEL.META_ARCHITECTURE GroupRCNN MODEL.NECK.NAME ProjectionNeck": "MODEL.NECK.MAPS",
    "MODEL.NECK.NAME PyramidNeck": "MODEL.NECK.CHANNELS",
    "MODEL.PROPOSAL_GENERATOR.NAME RPN": "",
    "MODEL.PROPOSAL_GENERATOR.NAME SizeProposals": "MODEL.SIZE_PROPOSALS",
    "MODEL.PROPOSAL_GENERATOR.NAME GroupProposals": f"""MODEL.GROUP_PROPOSALS {ANCHOR_KEYS}
        MODEL.RPN.NMS_THRESH MODEL.RPN.POST_NMS_TOPK_TEST MODEL.RETINANET.NUM_CONVS
        MODEL.RETINANET.PRIOR_PROB MODEL.RETINANET.BBOX_REG_WEIGHTS MODEL.RETINANET.IOU_THRESHOLDS
        MODEL.RETINANET.IOU_LABELS MODEL.RETINANET.FOCAL_LOSS_ALPHA
        MODEL.RETINANET.FOCAL_LOSS_GAMMA""",
    "MODEL.ROI_HEADS.NAME StandardROIHeads": "",
    "MODEL.ROI_HEADS.NAME CascadeROIHeads": "MODEL.ROI_BOX_CASCADE_HEAD",
    "MODEL.ROI_HEADS.NAME EdgeCascadeHeads": """MODEL.EDGE_HEADS MODEL.PIXEL_NET
        INPUT.GIVEN_UNIFORM_SHARE INPUT.MEASURE_CLICKS""",
    "MODEL.ROI_HEADS.NAME GroupCascadeHeads": """MODEL.GROUP_HEADS MODEL.ROI_BOX_CASCADE_HEAD
        MODEL.ROI_HEADS.IN_FEATURES MODEL.ROI_HEADS.NMS_THRESH_TEST MODEL.ROI_BOX_HEAD.FC_DIM
        MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION MODEL.ROI_BOX_HEAD.SMOOTH_L1_BETA""",
    "MODEL.GROUP_HEADS.SAMPLE_ROIS True": """MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE
        MODEL.ROI_HEADS.POSITIVE_FRACTION""",
}


def add_group_rcnn_config(cfg: CfgNode) -> None:
    add_common_config(cfg)
    cfg.MODEL.META_ARCHITECTURE = "GroupRCNN"

    cfg.INPUT.MAPPER = "ViewMapper"
    # Training clicks are Gaussian around the box's center, except for a fraction that is uniform.
    cfg.INPUT.CLICK_DEVIATION = 0.15  # of the box's size
    cfg.INPUT.UNIFORM_CLICK_SHARE = 0.45
    # The same fraction among the user's clicks. MEASURE_CLICKS estimates it from a sample of them.
    cfg.INPUT.GIVEN_UNIFORM_SHARE = 0.45
    cfg.INPUT.MEASURE_CLICKS = False
    cfg.INPUT.VIEWS.VOTING = 1  # views for test-time augmentation, each costing a backbone pass
    # Scales the backbone's input of a whole image in labelling. 0 derives it from the boxes' sizes.
    cfg.INPUT.VIEWS.LABEL_ZOOM = 0.0

    cfg.MODEL.SIZE_PROPOSALS = CfgNode()
    cfg.MODEL.SIZE_PROPOSALS.GROUP_SIZE = 3
    cfg.MODEL.SIZE_PROPOSALS.TRAIN_PER_IMAGE = 0  # 0 selects 4, or 3 for an ensemble

    cfg.MODEL.EDGE_HEADS = CfgNode()
    cfg.MODEL.EDGE_HEADS.WIDTH = 48
    cfg.MODEL.EDGE_HEADS.GRID = 14  # samples along each side of an RoI
    cfg.MODEL.EDGE_HEADS.CONTEXT = 1.7  # an RoI's size, over its box's
    cfg.MODEL.EDGE_HEADS.DROPOUT = 0.2
    cfg.MODEL.EDGE_HEADS.JITTER = 0.15  # of a box's size, between stages in training
    # The fraction of boxes that contain the center of another of their class. 0 measures it.
    cfg.MODEL.EDGE_HEADS.NESTED_SHARE = 0.0
    # The last stage also encodes a crop of the image, with the first layers of this timm model.
    cfg.MODEL.PIXEL_NET = CfgNode()
    cfg.MODEL.PIXEL_NET.NAME = "resnet18.a1_in1k"
    cfg.MODEL.PIXEL_NET.WEIGHTS = ""  # as MODEL.TRUNK.WEIGHTS
    cfg.MODEL.PIXEL_NET.OUT_INDICES = [1, 2]
    cfg.MODEL.PIXEL_NET.GRID = 16  # the crop is four times as many pixels wide
    cfg.MODEL.PIXEL_NET.PASSES = 2

    cfg.MODEL.SAM = CfgNode()
    cfg.MODEL.SAM.ENABLED = False  # refine boxes with SAM, if validation shows that it helps
    cfg.MODEL.SAM.WEIGHTS = ""  # a directory with config.json and model.safetensors
    _add_paper_config(cfg)


def _add_paper_config(cfg: CfgNode) -> None:
    """The paper's parts also read detectron2's own keys: see configs/base/group_rcnn.yaml."""
    cfg.INPUT.CROP.SHORT_SIDES = (400, 500, 600)  # an image is resized to one before it is cropped

    cfg.MODEL.GROUP_PROPOSALS = CfgNode()
    cfg.MODEL.GROUP_PROPOSALS.NEAREST_CELLS = 3  # k, on each level; 0 for no grouping
    cfg.MODEL.GROUP_PROPOSALS.GROUP_SIZE = 50  # G

    cfg.MODEL.GROUP_HEADS = CfgNode()
    cfg.MODEL.GROUP_HEADS.STAGE_WEIGHTS = (1.0, 0.5, 0.25)
    cfg.MODEL.GROUP_HEADS.INSTANCE_ASSIGNMENT = True  # False: to the best-overlapping object
    cfg.MODEL.GROUP_HEADS.SAMPLE_ROIS = False  # as ROI_HEADS.BATCH_SIZE_PER_IMAGE says
    cfg.MODEL.GROUP_HEADS.DETACH = True  # the heads' gradients stop at the pyramid
    cfg.MODEL.GROUP_HEADS.PROJECTIONS = 1
    cfg.MODEL.GROUP_HEADS.RELATIVE_COORDINATES = True
    cfg.MODEL.GROUP_HEADS.CONVOLUTION = "dynamic"  # or plain, or none
    cfg.MODEL.GROUP_HEADS.KERNEL_SIZE = 1
    # The inputs that the dynamic kernels are generated from.
    cfg.MODEL.GROUP_HEADS.CLASS_EMBEDDING = True
    cfg.MODEL.GROUP_HEADS.ROI_FEATURES = True

    # If set, each batch gets as many clicked images again, whose pseudo-boxes have this weight.
    cfg.SOLVER.SELF_TRAINING_WEIGHT = 0.0

    cfg.DATASETS.PSEUDO_BOXES = ""  # for a student: a file that --eval-only exported
    # If set, a student's batch gets as many pseudo-boxed images again, strongly augmented and with
    # this weight. Otherwise they are pooled with the boxed ones.
    cfg.SOLVER.STRONG_WEIGHT = 0.0


def build_postprocessor(cfg: CfgNode) -> nn.Module:
    parts = {"calibration": Calibration()} if cfg.MODEL.META_ARCHITECTURE == "GroupRCNN" else {}
    return nn.ModuleDict({**parts, "sam": SamRefiner(cfg)} if cfg.MODEL.SAM.ENABLED else parts)


PROJECT = Project(add_group_rcnn_config, SUPPORTED_KEYS, "group_rcnn.configs", build_postprocessor)
