from labeller_helpers import create_box, load_samples, write_sample

from fewbox_common.data.near_duplicates import NearDuplicates


def test_copies_are_found_and_other_scenes_are_not(task, tmp_path):
    samples = load_samples(task)
    pixels, boxes = samples[0].read_pixels(), samples[0].objects.boxes
    copies = {
        "dark.jpg": (pixels // 2, boxes),
        "flipped.png": (
            pixels[:, ::-1],
            [128, 0, 128, 0] + boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1],
        ),
        "cropped.png": (pixels[2:, 3:], boxes - [3, 2, 3, 2]),
        # A fixed camera, whose objects are too small to change the image, and are elsewhere.
        "later.png": (pixels, [(1, 1, 3, 3)] * len(boxes)),
    }
    added = [
        write_sample(tmp_path / name, copy, [create_box(*box) for box in own_boxes])
        for name, (copy, own_boxes) in copies.items()
    ]
    duplicates = NearDuplicates([*samples, *added])
    assert duplicates.find_duplicates(0) == {0, 12, 13, 14}
    assert all(duplicates.find_duplicates(index) == {index} for index in range(1, 12))
