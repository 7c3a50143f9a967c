from detectron2.config import CfgNode

from fewbox_common.config.defaults import META_ARCH_KEYS, add_common_config
from fewbox_common.config.project import Project

DEFAULT_CONFIDENT_SCORE = 0.5
RPN_KEYS = """MODEL.RPN.IN_FEATURES MODEL.RPN.TAGGED_TOPK MODEL.RPN.NMS_THRESH
    MODEL.RPN.PRE_NMS_TOPK_TRAIN MODEL.RPN.PRE_NMS_TOPK_TEST MODEL.RPN.POST_NMS_TOPK_TRAIN
    MODEL.RPN.POST_NMS_TOPK_TEST"""
SUPPORTED_KEYS = {
    "MODEL.META_ARCHITECTURE CSRFCN": f"""{META_ARCH_KEYS} {RPN_KEYS} MODEL.HIERARCHY
        MODEL.TAG_ONLY_CLASSES MODEL.ROI_HEADS.IN_FEATURES MODEL.ROI_HEADS.SCORE_THRESH_TEST
        DATALOADER.TAGGED_SHARE TEST.CONFIDENT_SCORE TEST.DETECTIONS_PER_IMAGE""",
    "INPUT.MAPPER SquareMapper": "INPUT.SQUARE_SIDE",
    "INPUT.MAPPER ViewMapper": "MODEL.ROI_HEADS.NMS_THRESH_TEST",
    "MODEL.BACKBONE.NAME DeformableResNetTrunk": "",
    "MODEL.NECK.NAME ConcatNeck": "",
    "MODEL.PROPOSAL_GENERATOR.NAME CentreProposals": "MODEL.CENTRE_PROPOSALS",
    "MODEL.PROPOSAL_GENERATOR.NAME CSRPN": """MODEL.ANCHOR_GENERATOR MODEL.RPN.HEAD_NAME
        MODEL.RPN.CONV_DIMS MODEL.RPN.IOU_THRESHOLDS MODEL.RPN.IOU_LABELS MODEL.RPN.LOSS_WEIGHT
        MODEL.RPN.BATCH_SIZE_PER_IMAGE MODEL.RPN.POSITIVE_FRACTION MODEL.RPN.SMOOTH_L1_BETA
        MODEL.RPN.BBOX_REG_WEIGHTS MODEL.RPN.BBOX_REG_LOSS_WEIGHT""",
    "MODEL.ROI_HEADS.NAME EdgeROIHeads": "MODEL.EDGE_ROI_HEADS MODEL.ROI_HEADS.NMS_THRESH_TEST",
    "MODEL.ROI_HEADS.NAME DecoupledROIHeads": """MODEL.DECOUPLED_HEADS MODEL.ROI_HEADS.IOU_LABELS
        MODEL.ROI_HEADS.IOU_THRESHOLDS MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE
        MODEL.ROI_HEADS.POSITIVE_FRACTION MODEL.ROI_HEADS.PROPOSAL_APPEND_GT
        MODEL.ROI_BOX_HEAD.BBOX_REG_WEIGHTS MODEL.ROI_BOX_HEAD.SMOOTH_L1_BETA""",
}


def add_csrfcn_config(cfg: CfgNode) -> None:
    add_common_config(cfg)
    cfg.MODEL.META_ARCHITECTURE = "CSRFCN"
    cfg.MODEL.PROPOSAL_GENERATOR.NAME = "CSRPN"
    cfg.MODEL.ROI_HEADS.NAME = "DecoupledROIHeads"

    cfg.INPUT.MAPPER = "SquareMapper"
    cfg.INPUT.SQUARE_SIDE = 256
    cfg.INPUT.VIEWS.OBJECT_SIDE = 28  # backbone pixels that tiling keeps for the median object
    cfg.INPUT.VIEWS.VARY_UP_TO = 600  # views of a kind, beyond which an image or tile gets one
    # Of SOLVER.IMS_PER_BATCH. The rest are boxed images, as all are if the data has no tags.
    cfg.DATALOADER.TAGGED_SHARE = 0.5

    cfg.MODEL.RPN.TAGGED_TOPK = 10  # proposals that take an image's tag

    cfg.MODEL.DECOUPLED_HEADS = CfgNode()
    cfg.MODEL.DECOUPLED_HEADS.WIDTH = 1024  # of each branch's own 1x1 convolution
    cfg.MODEL.DECOUPLED_HEADS.GRID = 7  # position-sensitive bins along each side
    cfg.MODEL.DECOUPLED_HEADS.BOXED_LOSS_WEIGHT = 0.05  # of L_cls_b
    cfg.MODEL.DECOUPLED_HEADS.TAGGED_LOSS_WEIGHT = 0.05  # of L_cls_i
    cfg.MODEL.DECOUPLED_HEADS.SOFT_NMS_SIGMA = 0.5

    cfg.MODEL.CENTRE_PROPOSALS = CfgNode()
    cfg.MODEL.CENTRE_PROPOSALS.WIDTH = 64
    cfg.MODEL.CENTRE_PROPOSALS.DILATIONS = [1, 2, 4, 7]  # one residual block for each
    cfg.MODEL.CENTRE_PROPOSALS.MIN_OBJECTNESS = 0.04  # of a proposal, outside training

    cfg.MODEL.EDGE_ROI_HEADS = CfgNode()
    cfg.MODEL.EDGE_ROI_HEADS.WIDTH = 48
    cfg.MODEL.EDGE_ROI_HEADS.GRID = 14  # samples along each side of an RoI
    cfg.MODEL.EDGE_ROI_HEADS.TRAIN_PER_IMAGE = 6  # boxes whose edges train in a step
    cfg.MODEL.EDGE_ROI_HEADS.TAG_RULE = "largest"  # see lite/tag_rules.py

    # Boxes from this score up are taken for objects. Validation replaces the default.
    cfg.TEST.CONFIDENT_SCORE = DEFAULT_CONFIDENT_SCORE

    cfg.MODEL.HIERARCHY = CfgNode()
    cfg.MODEL.HIERARCHY.WORDNET = False  # semantic aggregation
    # [class, sense] pairs such as ["cat", "cat.n.01"], for names with several senses or none.
    # The sense "" leaves a class outside the hierarchy.
    cfg.MODEL.HIERARCHY.SENSES = []
    cfg.MODEL.HIERARCHY.KEEP_ANCESTOR_SAMPLES = True  # the paper drops them

    # Set from the data when training starts, and saved with the model. Both hold class indices.
    cfg.MODEL.HIERARCHY.PAIRS = []  # every [ancestor, descendant]
    cfg.MODEL.TAG_ONLY_CLASSES = []


PROJECT = Project(add_csrfcn_config, SUPPORTED_KEYS, "csrfcn.configs")
