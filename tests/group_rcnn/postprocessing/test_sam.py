import torch
from labeller_helpers import create_config, create_noise

from fewbox_common.data.batch import ImageInput
from group_rcnn.postprocessing.sam import SamRefiner, compute_mask_boxes


def test_mask_boxes_ignore_distant_pixels_and_keep_the_prompt_of_an_empty_mask():
    logits = torch.full((2, 20, 20), -5.0)
    logits[0, 4:8, 2:10] = logits[0, 18, 18] = 5
    prompts = torch.tensor([[25.0, 18, 90, 44], [1, 2, 3, 4]])
    expected = [[20, 20, 100, 40], [1, 2, 3, 4]]
    assert compute_mask_boxes(logits, prompts, (200, 100)).tolist() == expected


@torch.no_grad()
def test_each_prompt_is_a_box_and_its_own_click_in_sams_square():
    sam, prompts = SamRefiner(create_config()), []
    sam.network.prompt_encoder.register_forward_pre_hook(
        lambda _, __, arguments: prompts.append(arguments), with_kwargs=True
    )
    shapes = [(32, 256, 256), (64, 128, 128), (256, 64, 64)]
    sam.network.get_image_embeddings = lambda _: [torch.zeros(1, *shape) for shape in shapes]
    image = ImageInput(create_noise(512, 256), (0, 0, 512, 256))
    boxes = torch.tensor([[10.0, 20, 30, 40], [50, 60, 70, 80]])
    refined, scores = sam(image, boxes, torch.tensor([[15.0, 25], [55, 65]]))
    (prompt,) = prompts
    assert prompt["input_boxes"].tolist() == [[[20, 80, 60, 160], [100, 240, 140, 320]]]
    assert prompt["input_points"].tolist() == [[[[30, 100]], [[110, 260]]]]
    assert prompt["input_labels"].tolist() == [[[1], [1]]]  # on the object
    assert (refined.shape, scores.shape) == ((2, 4), (2,))
