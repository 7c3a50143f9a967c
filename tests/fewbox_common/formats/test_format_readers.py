import zipfile

import pytest
from format_samples import BOX, CLICK, CLICKED_BOX, RECTANGLE, SAMPLES, coco, cvat, labelme, task

from fewbox_common.errors import UserError
from fewbox_common.ingest.inputs import ReadOptions, load_inputs


@pytest.mark.parametrize("case", SAMPLES)
def test_format_is_recognized_and_read(case, write_file, read_objects):
    name, content, objects = SAMPLES[case]
    assert read_objects(write_file(name, content)) == objects


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.json", coco() | {"images": [{"id": 1, "file_name": "a.jpg", "pos_category_ids": [7]}]}),
        ("x.xml", cvat('<tag label="dog"/>')),
        ("x.json", [task([{"choices": ["dog"]}])]),
        ("x.json", [{"id": 1, "annotation_id": 1, "image": "a.jpg", "choice": "dog"}]),
        ("x.json", labelme() | {"flags": {"__ignore__": True, "cat": False, "dog": True}}),
        ("x.csv", "image,label\na.jpg,dog\n"),
        ("x.csv", "filename, cat, dog, note\na.jpg, 0, 1, dark\n"),
        ("ImageSets/Main/dog_train.txt", "a  1\nb -1\n"),
    ],
)
def test_tags(name, content, write_file, load_files):
    assert [image.tags for image in load_files(write_file(name, content)).annotations.images] == [
        ["dog"]
    ]


def test_yolo_pose_from_its_yaml(write_file, read_objects):
    write_file("set/train/labels/a.txt", "0 .2 .3 .2 .4 .15 .2 2\n1 .75 .75 0 0 .75 .75 2\n")
    config = write_file(
        "set/data.yaml", "train: ../train/images\nkpt_shape: [1, 3]\nnames: [cat, dog]"
    )
    assert read_objects(config) == read_objects(config.parent) == [CLICKED_BOX, CLICK]


def test_zip(tmp_path, read_objects):
    with zipfile.ZipFile(tmp_path / "job.zip", "w") as archive:
        archive.writestr("obj.names", "cat\n")
        archive.writestr("obj_train_data/a.txt", "0 .2 .3 .2 .4")
        archive.writestr("../annotations.xml", cvat('<points label="dog" points="150,75"/>'))
    assert read_objects(tmp_path / "job.zip") == [CLICK, BOX]


def test_what_is_skipped_is_counted(write_file, load_files):
    record = task([RECTANGLE], [RECTANGLE], [RECTANGLE])
    record["annotations"][0]["was_cancelled"] = True
    notes = load_files(
        write_file("x.json", [record]), write_file("x.xml", cvat('<polyline label="cat"/>'))
    ).notes
    assert notes == [
        "cancelled annotations skipped: 1",
        "annotations by a further annotator skipped: 1",
        "polyline shapes skipped: 1",
    ]


@pytest.mark.parametrize(
    ("content", "flag", "options"),
    [
        ("index,axis-0,axis-1\n0,74.5,149.5", "--class", {"default_class": "dog"}),
        (" ,X,Y,Class\n1,48.75,24.375,dog", "--pixel-size", {"pixel_size": 0.325}),
        ("image,x (µm),y (µm),class\na,300,150,dog", "--pixel-size", {"pixel_size": 2}),
        ("image,x,y,class\na,0.75,0.75,dog", "--units", {"units": "fractions"}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(
    content, flag, options, write_file, read_objects
):
    path = write_file("a.csv", content)
    with pytest.raises(UserError, match=flag):
        read_objects(path)
    assert read_objects(path, **options) == [CLICK]


def test_imagej_uses_the_scale_saved_in_the_image(write_file, write_image, read_objects):
    write_image("b.tif", description="ImageJ=1.54f\nunit=micron\n", resolution=4)
    assert read_objects(write_file("b.csv", " ,X,Y\n1,37.5,18.75"), default_class="dog") == [CLICK]
    with pytest.raises(UserError, match="--pixel-size"):
        read_objects(write_file("b.csv", " ,X,Y\n1,37,18"), default_class="dog")


def test_fractions_never_pass_for_pixels(write_file):
    with pytest.raises(UserError, match="--images"):
        load_inputs([write_file("a.txt", "0 .2 .3 .2 .4")], None, ReadOptions(skip_bad=True))
