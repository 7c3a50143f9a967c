"""Each field of a tool's file is used, refused or named in a note."""

import json
from xml.etree import ElementTree

import pytest
from format_samples import BBOX, BOX, CVAT_BOX, RECTANGLE, SIZE, coco, cvat, labelme, task, voc

from fewbox_common.annotations import AnnotationSet, Image, Object, Origin
from fewbox_common.errors import UserError
from fewbox_common.formats import export
from fewbox_common.ingest.inputs import Inputs

CORNERS = [[20, 10], [60, 12], [58, 50], [22, 48]]


@pytest.fixture(params=["coco", "coco attributes", "cvat", "labelme", "voc"])
def load_box_with_field(request, write_file, load_files):
    def load(name, value):
        polygon = labelme(("cat", "quadrilateral", CORNERS))
        polygon["shapes"][0][name] = value
        attribute = f'><attribute name="{name}">{value}</attribute></box>'
        files = {
            "coco": ("x.json", coco(BBOX | {name: value})),
            "coco attributes": ("x.json", coco(BBOX | {"attributes": {name: value}})),
            "cvat": ("x.xml", cvat(CVAT_BOX.replace("/>", attribute))),
            "labelme": ("a.json", polygon),
            "voc": ("a.xml", voc().replace("<bndbox>", f"<{name}>{value}</{name}><bndbox>")),
        }
        inputs = load_files(write_file(*files[request.param]))
        ((_, item),) = inputs.annotations.iter_objects()
        assert item.box == BOX[1]
        return item, inputs.notes

    return load


@pytest.mark.parametrize(("name", "score"), [("score", 0.4), ("Confidence", 0), ("bbox_score", 2)])
def test_score_marks_a_prediction(name, score, load_box_with_field):
    item, _ = load_box_with_field(name, score)
    assert (item.origin, item.score) == (Origin.PREDICTED, score)


@pytest.mark.parametrize("name", ["difficult", "ignore"])
def test_difficult_box_is_a_crowd(name, load_box_with_field):
    assert [load_box_with_field(name, value)[0].crowd for value in (True, 0)] == [True, False]


@pytest.mark.parametrize(("name", "value"), [("angle", 30), ("present", False), ("deleted", 1)])
def test_field_that_changes_the_object_is_refused(name, value, load_box_with_field):
    with pytest.raises(UserError, match=f"'{name}'"):
        load_box_with_field(name, value)


def test_refused_field_can_be_ignored(write_file, read_objects):
    path = write_file("x.json", coco(BBOX | {"attributes": {"Angle": 30}}))
    with pytest.raises(UserError, match="--ignore-column 'Angle'"):
        read_objects(path)
    assert read_objects(path, ignore_columns="angle") == [BOX]


@pytest.mark.parametrize(
    ("fields", "other_score", "expected"),
    [
        ({"score": 1}, 1, Origin.ANNOTATED),
        ({"score": 1}, 0.4, Origin.PREDICTED),
        ({"score": 1, "origin": "corrected"}, 0.4, Origin.CORRECTED),
        ({"source": "model"}, None, Origin.PREDICTED),
    ],
)
def test_origin_of_a_coco_box(fields, other_score, expected, write_file, load_files):
    content = coco(BBOX | fields, {"bbox": [90, 9, 9, 9], "score": other_score})
    (image,) = load_files(write_file("x.json", content)).annotations.images
    assert image.objects[0].origin is expected


def test_fractions_in_a_coco_file_are_not_pixels(write_file, read_objects):
    path = write_file("x.json", coco({"bbox": [0.1, 0.1, 0.2, 0.4]}))
    with pytest.raises(UserError, match="--units fractions"):
        read_objects(path)
    assert read_objects(path, units="fractions") == [BOX]


def test_label_studio_csv_export(write_file, read_objects):
    cell = json.dumps([RECTANGLE | SIZE]).replace('"', '""')
    content = f'annotation_id,id,image,label,lead_time\n1,3,/data/upload/0a1b2c3d-a.jpg,"{cell}",2'
    assert read_objects(write_file("x.csv", content)) == [BOX]


def test_other_field_is_named(load_box_with_field):
    assert any("'color' was not used" in note for note in load_box_with_field("color", "red")[1])


def test_cvat_shapes_of_a_model_are_not_ground_truth(write_file, load_files):
    shapes = CVAT_BOX.replace("/>", ' source="auto" score="1"/><tag label="dog" source="auto"/>')
    (image,) = load_files(write_file("x.xml", cvat(shapes))).annotations.images
    assert (image.objects[0].origin, image.tags) == (Origin.PREDICTED, [])


def test_label_studio_coco_keypoints_are_refused(write_file, read_objects):
    data = coco(BBOX, {"category_id": 7, "keypoints": [5, 6, 2, 0, 0, 0]})
    data["categories"][1] |= {"name": "default", "supercategory": "default", "keypoints": [*"ab"]}
    with pytest.raises(UserError, match="Export the project as JSON"):
        read_objects(write_file("x.json", data), skip_bad=True)
    assert read_objects(write_file("x.json", data), ignore=["default"]) == [BOX]


def test_label_studio_minimal_joins_a_shape_with_its_labels(write_file, read_objects):
    shape = {"x": 10, "y": 10, "width": 20, "height": 40} | SIZE
    record = {"id": 1, "scan": "a.jpg", "shape": [shape], "kind": [shape | {"labels": ["cat"]}]}
    assert read_objects(write_file("x.json", [record])) == [BOX]


def test_label_studio_minimal_choice_is_named_by_class_field(write_file, load_files):
    path = write_file("x.json", [{"id": 1, "image": "a.jpg", "animal": "dog"}])
    assert "'animal' was not used" in load_files(path).notes[0]
    assert load_files(path, class_field="animal").annotations.images[0].tags == ["dog"]


def test_label_studio_task_with_two_images(write_file, write_image, load_files):
    write_image("b.jpg")
    record = task([RECTANGLE, RECTANGLE]) | {"data": {"before": "/a.jpg", "after": "/b.jpg"}}
    first, second = record["annotations"][0]["result"]
    first["to_name"] = second["to_name"] = "after"
    assert load_files(write_file("x.json", [record])).annotations.images[0].path.name == "b.jpg"
    for first["to_name"], second["to_name"] in ("before", "after"), ("view", "view"):
        with pytest.raises(UserError, match="several images"):
            load_files(write_file("x.json", [record]))


def test_region_without_a_class_can_be_ignored(write_file, read_objects):
    path = write_file("x.json", [task([RECTANGLE | {"rectanglelabels": []}, RECTANGLE])])
    with pytest.raises(UserError, match=r'--ignore "\(no class\)"'):
        read_objects(path)
    assert read_objects(path, ignore=["(no class)"]) == [BOX]


def test_voc_action_list_is_not_read_as_tags(write_file, load_files):
    write_file("set/ImageSets/Action/running_val.txt", "a  1  1\n")
    (image,) = load_files(write_file("set/a.xml", voc()).parent).annotations.images
    assert (len(image.objects), image.tags) == (1, [])


@pytest.mark.parametrize(
    ("box", "expected"),
    [((20.4, 10.6, 60.75, 50), [20, 11, 61, 50]), ((3.1, 4, 3.3, 9), [3, 4, 4, 9])],
)
def test_voc_corners_are_integers(box, expected, read_objects, tmp_path):
    annotations = AnnotationSet([Image("a.jpg", 200, 100, [Object("cat", box)])], {"cat": None})
    (path,) = export(Inputs(annotations, []), "voc", tmp_path)
    nodes = ElementTree.parse(path / "a.xml").iterfind("object/bndbox/*")
    assert [int(node.text) for node in nodes] == expected
    assert read_objects(path) == [("cat", box, None)]
