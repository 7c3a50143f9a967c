import pytest
import yaml
from format_samples import BOX, coco

from fewbox_common.annotations import Origin
from fewbox_common.errors import UserError
from fewbox_common.formats import export
from fewbox_common.ingest.inputs import load_inputs

ROW = "0 .2 .3 .2 .4"


def list_origins(inputs):
    return [(item.origin, item.score) for _, item in inputs.annotations.iter_objects()]


@pytest.mark.parametrize(
    ("config", "listed", "expected"),
    [
        ("train: train.txt", "./images/one/b.jpg", ["one/b.jpg"]),
        ("train: train.txt", "data/images/one/b.jpg", ["one/b.jpg"]),
        ("train: train.txt", "D:\\set\\images\\one\\b.jpg", ["one/b.jpg"]),
        ("train: train.txt\nval: images/two", "images/one/b.jpg", ["one/b.jpg", "two/b.jpg"]),
        ("path: images\ntrain: two", "", ["two/b.jpg"]),
        ("train: [/content/set/images/one]", "", ["one/b.jpg", "one/c.jpg"]),
    ],
)
def test_splits_select_the_label_files(config, listed, expected, write_file, write_image):
    for stem in ("one/b", "one/c", "two/b"):
        write_image(f"{stem}.jpg")
        write_file(f"labels/{stem}.txt", ROW)
    write_file("train.txt", listed)
    inputs = load_inputs([write_file("data.yaml", f"names: [cat]\n{config}")], None)
    assert [image.file_name for image in inputs.annotations.images] == expected


def test_missing_split_is_named(write_file, load_files):
    write_file("labels/a.txt", ROW)
    (note,) = load_files(write_file("data.yaml", "names: [cat]\ntrain: images\nval: gone")).notes
    assert "the split gone was skipped" in note


@pytest.mark.parametrize("names", ["cat", "\n  0:cat\n  1:dog", "{cat: 0}", "[[cat]]"])
def test_invalid_names_are_refused(names, write_file, load_files, tmp_path):
    write_file("labels/a.txt", ROW)
    for path in write_file("data.yaml", f"names: {names}"), tmp_path / "labels":
        with pytest.raises(UserError, match=r"name.* in .*data\.yaml"):
            load_files(path)


@pytest.mark.parametrize("key", ["path", "train", "names", "kpt_shape"])
def test_nested_aliases_are_not_expanded(key, write_file, load_files):
    levels = [f"n{i + 1}: &n{i + 1} [*n{i}, *n{i}, *n{i}]" for i in range(40)]
    with pytest.raises(UserError, match="nested"):
        load_files(write_file("data.yaml", "\n".join(["n0: &n0 [x]", *levels, f"{key}: *n40"])))


def test_names_from_outside_the_input_are_reported(write_file, load_files):
    config = write_file("data.yaml", "names: [cat]\ntrain: other/images")
    (note,) = load_files(write_file("set/labels/a.txt", ROW).parent).notes
    assert f"taken from {config}" in note


@pytest.mark.parametrize("row", ["0 .2 .3 .2", "cat .2 .3 .2 .4", "0,0.2,0.3,0.2,0.4"])
def test_invalid_first_row_is_a_problem(row, write_file, load_files):
    with pytest.raises(UserError, match=r"a\.txt, line 1"):
        load_files(write_file("labels/a.txt", f"{row}\n").parent)


def test_sixth_value_is_a_score_or_a_cvat_track_id(write_file, load_files):
    path = write_file("labels/a.txt", f"{ROW} 0.5\n0 .7 .7 .1 .1 1")
    assert list_origins(load_files(path)) == [(Origin.PREDICTED, 0.5), (Origin.PREDICTED, 1)]
    write_file("labels/a.txt", f"{ROW} 0\n0 .7 .7 .1 .1 4")
    with pytest.raises(UserError, match="track id"):
        load_files(path)
    write_file("train.txt", "data/images/a.jpg")
    config = write_file("data.yaml", "names: [cat]\ntrain: train.txt")
    assert list_origins(load_files(config)) == [(Origin.ANNOTATED, None)] * 2


def test_keypoints_are_not_read_as_a_polygon(write_file, load_files):
    with pytest.raises(UserError, match="Label Studio's keypoint rows"):
        load_files(write_file("a.txt", f"{ROW} .2 .3 2 .25 .35 2"))


@pytest.mark.parametrize(
    ("label_file", "other_files", "expected"),
    [
        ("labels/a.txt", ["classes.txt"], True),
        ("labels/a.txt", ["classes.txt", "notes.json"], False),
        ("obj_train_data/a.txt", ["obj.names"], False),
    ],
)
def test_empty_file_of_an_export_is_not_background(
    label_file, other_files, expected, write_file, load_files
):
    for name in other_files:
        write_file(name, "cat\n")
    (image,) = load_files(write_file(label_file, "").parent).annotations.images
    assert image.is_known_empty == expected


@pytest.mark.parametrize("names", [None, "names: {3: d, 0: a}"])
def test_class_indices_are_written_unchanged(names, write_file, load_files, tmp_path):
    if names:
        write_file("set/data.yaml", names)
    clicks = write_file("x.csv", "image,x,y,class\na.jpg,150,75,other\n")
    inputs = load_files(clicks, write_file("set/a.txt", "3 .2 .3 .2 .4\n0 .5 .5 .1 .1").parent)
    (path,) = export(inputs, "yolo", tmp_path / "out")
    rows = (path / "labels/train/a.txt").read_text().splitlines()
    assert sorted(rows) == ["0 0.5 0.5 0.1 0.1", "3 0.2 0.3 0.2 0.4"]
    assert yaml.safe_load((path / "data.yaml").read_text())["names"][4] == "other"


@pytest.mark.parametrize("name", ["labels.png", "classes.png"])
def test_image_named_like_a_class_list(name, write_file, write_image, load_files, read_objects):
    write_image(name)
    source = write_file("x.json", coco({"bbox": [20, 10, 40, 40]}, name=name))
    assert read_objects(*export(load_files(source), "yolo", source.parent / "out")) == [BOX]


@pytest.mark.parametrize("ignored", ["cat", "dog"])
def test_ignored_class_does_not_renumber_the_others(ignored, write_file, load_files, tmp_path):
    write_file("set/classes.txt", "cat\ndog\nowl")
    labels = write_file("set/a.txt", f"{ROW}\n1 .5 .5 .1 .1\n2 .7 .7 .1 .1")
    (path,) = export(load_files(labels, ignore=ignored), "yolo", tmp_path / "out")
    assert (path / "labels/train/a.txt").read_text().endswith("2 0.7 0.7 0.1 0.1\n")
    names = yaml.safe_load((path / "data.yaml").read_text())["names"]
    assert (len(names), names[2]) == (3, "owl") and ignored not in names.values()
