"""An image name resolves exactly or by its tool's rule, and never by a near match."""

import time
from pathlib import Path

import pytest
from format_samples import BBOX, BOX, CLICK, KEYPOINT, coco, labelme, task, voc

from fewbox_common.errors import UserError
from fewbox_common.images import directory

LONG_STEM = "transect_" * 10


def list_image_names(inputs):
    return [image.file_name for image in inputs.annotations.images]


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("20230902-gate.png", "20230101-gate.png"),
        ("gate.png", "0a1b2c3d-gate.png"),
        ("0a1b2c3d-gate.png", "gate.png"),
        ("gate.jpg", "masks/gate.png"),
        ("north gate.png", "north_gate.png"),
        ("day/gate.png", "night/gate.png"),
    ],
)
def test_near_match_is_offered_and_not_used(name, file, write_file, write_image, load_files):
    write_image(file)
    with pytest.raises(UserError, match=f"{name} is not in .* nearest name is {file}"):
        load_files(write_file("x.csv", f"image,x,y,class\n{name},150,75,dog\n"))


@pytest.mark.parametrize("name", ["GATE.PNG", "gate", "Day\\gate.png", "C:\\set\\day\\gate.png"])
def test_typed_name_resolves(name, write_file, write_image, load_files):
    path = write_image("day/gate.png")
    (image,) = load_files(write_file("x.json", coco(BBOX, name=name))).annotations.images
    assert image.path == path


def test_equal_names_resolve_by_a_whole_directory_name(write_file, write_image, load_files):
    write_image("plot_1/b.jpg")
    write_image("plot_2/b.jpg")
    content = coco(BBOX, name="b.jpg")
    assert list_image_names(load_files(write_file("plot_2_boxes.json", content))) == [
        "plot_2/b.jpg"
    ]
    with pytest.raises(UserError, match="could be"):
        load_files(write_file("annotator_2.json", content))


@pytest.mark.parametrize(
    ("url", "file"),
    [
        ("/data/upload/4/0a1b2c3d-scan_2.jpg", "scan (2).jpg"),
        ("/data/upload/4/12345678-RD_10x.png", "slides/R&D, 10x.png"),
        ("/data/upload/4/0a1b2c3d-b.jpg", "0a1b2c3d-b.jpg"),
        ("/data/upload/4/0a1b2c3d-20230902-b.jpg", "20230902-b.jpg"),
        ("/storage-data/uploaded/?filepath=upload/4/0a1b2c3d-b.jpg", "b.jpg"),
        (f"/data/upload/4/0a1b2c3d-{LONG_STEM[:70]}_Xy12AbC.jpg", f"{LONG_STEM}.jpg"),
        ("/data/local-files/?d=b.jpg", "5e6f7a8b__b.jpg"),
    ],
)
def test_label_studio_url_resolves(url, file, write_file, write_image, load_files):
    write_image(file)
    assert list_image_names(load_files(write_file("x.json", [task([KEYPOINT], url=url)]))) == [file]


@pytest.mark.parametrize(
    "name", ["5e6f7a8b__a", "0a1b2c3d-a", "5e6f7a8b__0a1b2c3d-a", f"a_jpg.rf.{'0f' * 16}"]
)
def test_renamed_export_resolves(name, write_file, read_objects):
    write_file("yolo/classes.txt", "cat\n")
    assert read_objects(write_file(f"yolo/labels/{name}.txt", "0 .2 .3 .2 .4")) == [BOX]
    assert read_objects(write_file("x.json", coco(BBOX, name=f"images/{name}.jpg"))) == [BOX]
    assert read_objects(write_file(f"{name}.xml", voc().replace("a.jpg", f"{name}.jpg"))) == [BOX]


def test_date_is_not_an_upload_prefix(write_file, load_files):
    with pytest.raises(UserError, match="is not in"):
        load_files(write_file("x.json", [task([KEYPOINT], url="/data/upload/1/20230902-a.jpg")]))


def test_two_uploads_do_not_share_one_file(write_file, load_files, tmp_path):
    names = ["0a1b2c3d-a", "1a1b2c3d-a"]
    tasks = [task([KEYPOINT], url=f"/data/upload/1/{name}.jpg") for name in names]
    for name in names:
        write_file(f"labels/{name}.txt", "0 .2 .3 .2 .4")
    for path in write_file("x.json", tasks), tmp_path / "labels":
        with pytest.raises(UserError, match="would both be"):
            load_files(path)


def test_renumbered_voc_files_pair_by_their_own_names(write_file, write_image, load_files):
    for index in (1, 2):
        write_image(f"{index}.jpg")
        path = write_file(f"voc/{index}.xml", voc().replace("a.jpg", f"{index + 1}.jpg"))
    inputs = load_files(path.parent)
    assert list_image_names(inputs) == ["1.jpg", "2.jpg"]
    assert "1.xml records the image 2.jpg" in " ".join(inputs.notes)
    inputs.annotations.images[0].path.unlink()
    with pytest.raises(UserError, match="the image 1 is not in"):
        load_files(path.parent)


def test_voc_file_finds_a_converted_image_but_not_a_mask(write_file, write_image, read_objects):
    assert read_objects(write_file("a.xml", voc().replace("a.jpg", "a.bmp"))) == [BOX]
    write_image("masks/b.png")
    with pytest.raises(UserError, match=r"b\.jpg is not in"):
        read_objects(write_file("b.xml", voc().replace("a.jpg", "b.jpg")))


def test_renamed_labelme_file_pairs_by_its_own_name(write_file, write_image, read_objects):
    path = write_file("images/a.json", labelme(("dog", "point", [[150, 75]]), name="old.jpg"))
    assert read_objects(path) == [CLICK]
    write_image("old.jpg")
    with pytest.raises(UserError, match=r"named after the image a, but records the image old"):
        read_objects(path)


def test_runs_and_unknown_files_are_skipped_and_named(write_file, load_files, tmp_path):
    write_file("boxes.json", coco(BBOX))
    write_file("images/b.nef", "raw")
    for run in ("first", "images/second"):
        write_file(f"{run}/run.json", {})
        write_file(f"{run}/dataset.json", coco({"bbox": [1, 1, 5, 5]}))
        write_file(f"{run}/export/a.jpg", "")
    inputs = load_files(tmp_path)
    assert [item.box for _, item in inputs.annotations.iter_objects()] == [BOX[1]]
    for name in ("first", "second", "b.nef"):
        assert any(f"{name} was skipped" in note for note in inputs.notes)
    with pytest.raises(UserError, match=r"dataset\.json"):
        load_files(tmp_path / "first")


@pytest.mark.parametrize("pattern", ["site{}/left/frame", "2{:07}-camera"])
def test_resolution_time_is_linear(pattern, monkeypatch, tmp_path):
    def measure_seconds(count):
        stems = [pattern.format(index) for index in range(count)]
        monkeypatch.setattr(directory, "walk_files", lambda *_: [f"{stem}.jpg" for stem in stems])
        start = time.process_time()
        images = directory.ImageDirectory(tmp_path)
        for stem in stems:
            source = tmp_path / f"labels/{stem}.txt"
            assert images.find_image(Path(stem).name, source) == f"{stem}.jpg"
        return time.process_time() - start

    assert measure_seconds(2000) < 30 * measure_seconds(200)
