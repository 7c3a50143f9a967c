"""What `fewbox train` makes of tags, clicks, predictions and a hierarchy."""

import pytest

from fewbox.pipelines.hierarchy import read_hierarchy
from fewbox.pipelines.train_run import create_training_samples
from fewbox.pipelines.train_task import TrainTask
from fewbox_common.annotations import AnnotationSet, Image, Object, Origin
from fewbox_common.diagnostics import Diagnostics
from fewbox_common.errors import UserError
from fewbox_common.ingest.inputs import Inputs

BOX = (10, 10, 50, 40)


def create_prediction(label, box, score, point=None):
    return Object(label, box, point, Origin.PREDICTED, score)


def test_predictions_train_by_their_score_and_never_validate():
    objects = Object("dog", BOX), create_prediction("dog", BOX, 0.7, (20, 20))
    images = [Image("a", 99, 99, [o]) for o in (*objects, create_prediction("dog", BOX, 0.9))]
    samples = create_training_samples(AnnotationSet(images), ["dog"])
    assert [sample.is_complete for sample in samples] == [True, True, False]
    assert [sample.can_validate for sample in samples] == [True, False, False]
    assert [sample.objects.weights[0] for sample in samples[1:]] == [0.7, 0.9]


def test_tags_and_clicks_take_only_confident_boxes(tmp_path):
    image = Image("a", 200, 200, [Object("cow", point=(150, 150))], ["dog", "cat"])
    inputs = Inputs(AnnotationSet([image], dict.fromkeys(["dog", "cat", "cow"])), [])
    task = TrainTask(inputs, [], tmp_path, None, tmp_path)
    rows = [
        ("dog", BOX, 0.9),
        ("cow", BOX, 0.8),  # not around the click
        ("dog", (12, 12, 30, 30), 0.7),  # a part of the first
        ("dog", (60, 10, 90, 40), 0.6),
        ("dog", (100, 0, 120, 20), 0.4),
        ("cow", (140, 140, 160, 160), 0.35),
        ("cat", BOX, 0.2),
    ]
    task.resolve_objects(image, [create_prediction(*row) for row in rows], 0.5)
    assert [item.box for item in image.objects] == [rows[index][1] for index in (5, 0, 3)]
    assert task.list_unresolved_tags(image) == ["cat"]


def test_a_hierarchy_as_a_spreadsheet_saves_it(write_file):
    text = "\ufeffOur tree\n\nChild;Parent\nPoodle;dog\ndog;mammal\n;\nMammal;animal\n"
    path, diagnostics = write_file("tree.csv", text), Diagnostics()
    pairs = read_hierarchy(path, ["animal", "dog", "poodle", "car"], diagnostics)
    assert pairs == [[0, 1], [0, 2], [1, 2]] and diagnostics.notes[0].endswith(": mammal")
    for text, cause in (("parent,child\na,b\nb,a\n", "own ancestor"), ("a,b\n", "header")):
        with pytest.raises(UserError, match=cause):
            read_hierarchy(write_file("tree.csv", text), ["a", "b"], diagnostics)


@pytest.mark.parametrize(
    ("name", "text", "is_known_empty"),
    [
        ("a.txt", "", True),
        ("a.xml", '<annotation verified="yes"></annotation>', True),
        ("a.xml", "<annotation></annotation>", False),
        ("tasks.json", '[{"data": {"image": "a.jpg"}, "annotations": [{"result": []}]}]', True),
        ("tasks.json", '[{"data": {"image": "a.jpg"}, "annotations": []}]', False),
        ("coco.json", '{"images": [{"id": 1, "file_name": "a.jpg"}]}', False),
    ],
)
def test_which_formats_mark_an_image_as_empty(name, text, is_known_empty, write_file, load_files):
    (image,) = load_files(write_file(name, text)).annotations.images
    assert image.is_known_empty is is_known_empty
