"""Which images train with boxes, tags and background, and how they fill a batch."""

from dataclasses import replace

import pytest
from detector_helpers import BOX, CLASSES, PRESETS, create_config, create_objects, create_sample
from detectron2.utils import comm
from paths import TINY_DETECTOR_CONFIG

from csrfcn.meta_arch import CSRFCN
from csrfcn.training import (
    compute_batch_sizes,
    resolve_config,
    split_by_supervision,
    train_detector,
)
from fewbox_common.annotations import AnnotationSet, Image, Object, Origin
from fewbox_common.data.catalog import create_samples
from fewbox_common.data.loader import Source, StepBatches
from fewbox_common.data.samples import Objects, Sample
from fewbox_common.errors import UserError
from fewbox_common.ingest.inputs import load_inputs


def create_labelled_sample(image_id, labels=(), tags=()):
    objects = Objects.from_dicts([{"bbox": BOX, "category_id": label} for label in labels])
    return Sample("", 96, 64, objects, tuple(tags), image_id, is_complete=bool(labels))


def test_each_image_trains_with_what_its_annotations_establish():
    dog, click = Object("dog", BOX), Object("cat", point=(70, 70))
    cases = {  # objects, tags -> whether it supplies background, and its training tags
        "boxed": ([dog], ["dog", "animal"], True, None),
        "tag without a box": ([dog], ["cat"], False, (1,)),
        "click without a box": ([dog, click], [], False, (1,)),
        "boxed click": ([Object("dog", BOX, (20, 20), Origin.PREDICTED, 0.7)], [], True, None),
        "detected": ([Object("dog", BOX, None, Origin.PREDICTED, 0.9)], ["dog"], False, None),
        "tagged": ([], ["dog", "cat"], None, (0, 1)),
        "empty": ([], [], True, None),
    }
    images = [Image(name, 99, 99, *case[:2]) for name, case in cases.items()]
    samples = create_samples(AnnotationSet(images), CLASSES, use_predictions=True)
    samples[4] = replace(samples[4], is_complete=False)  # as the pipeline marks detected boxes
    cfg = create_config(TINY_DETECTOR_CONFIG, "MODEL.HIERARCHY.PAIRS", [[2, 0]])
    boxed, tagged = split_by_supervision(cfg, samples)
    is_complete, tags = {s.index: s.is_complete for s in boxed}, {s.index: s.tags for s in tagged}
    for index, (name, case) in enumerate(cases.items()):
        assert (is_complete.get(index), tags.get(index)) == case[2:], name
    assert boxed[3].objects.weights.tolist() == [0.7]


@pytest.mark.parametrize(
    ("name", "text", "is_known"),
    [
        ("a.txt", "", True),
        ("a.xml", '<annotation verified="yes"></annotation>', True),
        ("a.xml", "<annotation></annotation>", False),
        ("ls.json", '[{"data": {"image": "a.jpg"}, "annotations": [{"result": []}]}]', True),
        ("ls.json", '[{"data": {"image": "a.jpg"}, "annotations": []}]', False),
        ("coco.json", '{"images": [{"id": 1, "file_name": "a.jpg"}]}', False),
    ],
)
def test_which_formats_mark_an_image_as_background(write_file, write_image, name, text, is_known):
    images = write_image("a.jpg").parent
    (image,) = load_inputs([write_file(name, text)], images).annotations.images
    assert image.is_known_empty is is_known


@pytest.mark.parametrize("world_size", [1, 2, 8])
def test_every_batch_has_16_boxed_and_16_tagged_images(world_size, monkeypatch):
    samples = [create_labelled_sample(index, [0]) for index in range(48)]
    samples += [create_labelled_sample(index, tags=[1]) for index in range(48, 128)]
    cfg, seen = create_config(PRESETS / "paper.yaml"), set()
    parts = zip(split_by_supervision(cfg, samples), compute_batch_sizes(cfg, True), strict=True)
    sources = [Source(part, lambda sample: sample.image_id, size) for part, size in parts]
    monkeypatch.setattr(comm, "get_world_size", lambda: world_size)
    for rank in range(world_size):
        monkeypatch.setattr(comm, "get_rank", lambda rank=rank: rank)
        for step in range(3):
            boxed, tagged = StepBatches(cfg, sources)[step]
            assert len(boxed) == len(tagged) == 16 // world_size
            assert max(boxed) < 48 <= min(tagged)
            seen.update(boxed, tagged)
    assert len(seen) == 96


def test_a_batch_of_2_takes_one_tagged_image(tmp_path, monkeypatch):
    overrides = ["SOLVER.IMS_PER_BATCH", 2, "DATALOADER.TAGGED_SHARE", 0.25, "SOLVER.MAX_ITER", 2]
    cfg = create_config(TINY_DETECTOR_CONFIG, *overrides, "OUTPUT_DIR", tmp_path)
    counts, forward = set(), CSRFCN.forward

    def count_images(model, batch):
        counts.add((len(batch.targets.boxes), len(batch.targets.tags)))
        return forward(model, batch)

    monkeypatch.setattr(CSRFCN, "forward", count_images)
    samples = [create_sample(BOX), create_sample(tags=[0], seed=1)]
    result = train_detector(cfg, samples, CLASSES, dict.fromkeys(CLASSES))
    assert counts == {(1, 1)}
    assert result.bundle.cfg.MODEL.TAG_ONLY_CLASSES == [0]


@pytest.mark.parametrize(("size", "fraction"), [(1, 0.25), (4, 1.0)])
def test_a_batch_without_room_for_both_kinds_is_refused(size, fraction):
    overrides = ["SOLVER.IMS_PER_BATCH", size, "DATALOADER.TAGGED_SHARE", fraction]
    with pytest.raises(UserError, match="boxed and tagged"):
        compute_batch_sizes(create_config(TINY_DETECTOR_CONFIG, *overrides), has_tags=True)


@pytest.mark.parametrize(
    ("keep", "boxed_ids", "tagged_ids"), [(False, [1, 2], [4, 2]), (True, [0, 1, 2], [3, 4, 2])]
)
@pytest.mark.usefixtures("wordnet")
def test_ancestor_samples_are_dropped_or_kept(keep, boxed_ids, tagged_ids):
    classes = ["dog.n.01", "poodle", "cat.n.01", "feline.n.01"]
    rows = [(0, [0]), (1, [0, 1], [1]), (3, [], [3]), (4, [], [2]), (2, [1], [2]), (5,)]
    samples = [create_labelled_sample(*row) for row in rows]
    cfg = create_config(PRESETS / "paper.yaml", "MODEL.HIERARCHY.KEEP_ANCESTOR_SAMPLES", keep)
    cfg = resolve_config(cfg, samples, classes)
    boxed, tagged = split_by_supervision(cfg, samples)
    assert cfg.MODEL.TAG_ONLY_CLASSES == [2, 3]
    assert [sample.image_id for sample in boxed] == boxed_ids
    assert [sample.image_id for sample in tagged] == tagged_ids
    assert not any(len(sample.objects) for sample in tagged)


def test_boxes_alone_fill_the_batch_and_tags_alone_are_refused():
    cfg = create_config(PRESETS / "paper_fully_supervised.yaml")
    assert compute_batch_sizes(cfg, has_tags=False) == [32]
    with pytest.raises(UserError, match="no box"):
        split_by_supervision(cfg, [create_labelled_sample(0, tags=[0])])


def test_training_without_background_is_refused():
    sample = Sample("", 96, 64, create_objects(BOX), tags=(0,))
    with pytest.raises(UserError, match="what background is"):
        split_by_supervision(create_config(TINY_DETECTOR_CONFIG), [sample])
