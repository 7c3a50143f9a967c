import zipfile

import pytest
from format_samples import BBOX, BOX, DOT, coco, labelme

from fewbox_common.errors import UserError

ENTITIES = '<!DOCTYPE a [<!ENTITY b "bb"><!ENTITY c "&b;&b;">]><annotation>&c;</annotation>'


def test_every_problem_is_named_at_once(write_file, write_image, load_files):
    truncated = write_image("cut.jpg")
    truncated.write_bytes(truncated.read_bytes()[:-900])
    files = {
        "nan.json": (coco({"point": [float("nan"), 1]}), "annotation 1: NaN"),
        "flat.json": (coco({"bbox": [5, 5, 0, 9]}), "annotation 1: .*has no size"),
        "far.json": (coco({"point": [250, 5]}), "annotation 1: the click .*outside"),
        "size.json": (coco(size=(400, 200)), "400x200, but .* is 200x100"),
        "gone.json": (coco(name="b.jpg"), "b.jpg is not in"),
        "deep.json": ("[" * 200_000, "nested"),
        "laughs.xml": (ENTITIES, "entities"),
        "half.csv": ("image,x,class\na.jpg,4,cat", "lacks its partners"),
        "word.csv": ("image,x,y,class\n\na.jpg,4,n/a,cat", "line 3: 'n/a' is not a number"),
        "comma.csv": ('image,x,y,class\na.jpg,"1,234",5,cat', "decimals or thousands"),
        "other.json": ({"a": 1}, "no annotations found"),
    }
    paths = [write_file(name, content) for name, (content, _) in files.items()]
    with pytest.raises(UserError) as raised:
        load_files(*paths, write_file("cut.json", coco(name="cut.jpg")))
    for name, (_, cause) in files.items():
        raised.match(f"{name}.*{cause}")
    raised.match("cut.jpg: .*truncated")


def test_zip_bomb(tmp_path, load_files):
    with zipfile.ZipFile(tmp_path / "x.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("annotations.xml", b" " * 25 * 2**20)
    with pytest.raises(UserError, match=r"x\.zip.*zip bomb"):
        load_files(tmp_path / "x.zip")


def test_skip_bad_keeps_the_rest(write_file, load_files):
    files = (
        write_file("x.json", coco(DOT, {"bbox": [5, 5, 0, 9]})),
        write_file("y.json", coco(name="b.jpg")),
    )
    inputs = load_files(*files, skip_bad=True)
    assert [len(image.objects) for image in inputs.annotations.images] == [1]
    assert "boxes of no size left out by --skip-bad: 1" in inputs.notes
    assert any(note.startswith("Skipped") and "b.jpg" in note for note in inputs.notes)


def test_boxes_are_ordered_and_clipped(write_file, read_objects):
    path = write_file("x.json", coco({"bbox": [60, 50, -40, -40]}, {"bbox": [180, -2, 23, 12]}))
    assert read_objects(path) == [BOX, ("cat", (180, 0, 200, 10), None)]


def test_exif_frames(write_file, write_image, read_objects):
    write_image("t.jpg", orientation=6)  # stored as 200x100, displayed as 100x200
    assert read_objects(write_file("x.json", coco(BBOX, name="t.jpg", size=(100, 200)))) == [BOX]
    assert read_objects(write_file("x.json", coco(DOT, name="t.jpg"))) == [("dog", None, (25, 150))]
    fits_both = write_file("x.json", coco(BBOX, name="t.jpg"))
    with pytest.raises(UserError, match="--exif"):
        read_objects(fits_both)
    assert read_objects(fits_both, exif="stored") == [("cat", (50, 20, 90, 60), None)]


def test_names_from_other_systems(write_file, write_image, load_files):
    path = write_image("first day/cafe\u0301.png")
    write_image("second day/caf\u00e9.png")
    inputs = load_files(write_file("x.json", coco(name="C:\\work\\first day\\caf\u00e9.png")))
    assert inputs.annotations.images[0].path == path
    with pytest.raises(UserError, match="could be"):
        load_files(write_file("x.json", coco(name="caf\u00e9.png")))


def test_equal_names_in_nested_directories(write_file, write_image, load_files, tmp_path):
    for directory in "pq":
        write_image(f"{directory}/1.jpg")
        write_file(
            f"notes/{directory}/1.json", labelme((directory, "point", [[1, 1]]), name="1.jpg")
        )
    pairs = load_files(tmp_path / "notes").annotations.iter_objects()
    assert [(i.file_name, item.label) for i, item in pairs] == [("p/1.jpg", "p"), ("q/1.jpg", "q")]


def test_equal_names_never_resolve_to_one_image(write_file, write_image, load_files, tmp_path):
    write_image("p/1.jpg")
    for directory in "pq":
        write_file(
            f"notes/{directory}/1.json", labelme((directory, "point", [[1, 1]]), name="1.jpg")
        )
    with pytest.raises(UserError, match=r"q/1\.json.*another directory"):
        load_files(tmp_path / "notes")


def test_near_duplicate_classes(write_file, load_files):
    rows = [f"a.jpg,{name}" for name in ("Red cell", "red_cell", "platelet", "platelets", "blurry")]
    path = write_file("x.csv", "\n".join(["image,class", *rows]))
    with pytest.raises(UserError, match="--rename 'red_cell=Red cell'"):
        load_files(path)
    inputs = load_files(path, rename={"red_cell": "Red cell"}, ignore={"blurry"})
    assert list(inputs.annotations.classes) == ["Red cell", "platelet", "platelets"]
    assert "platelets=platelet" in inputs.notes[-1]


def test_assumed_exif_frame_is_reported(write_file, write_image, load_files):
    write_image("t.jpg", orientation=3)
    path = write_file("x.json", coco(BBOX, name="t.jpg"))
    [note] = load_files(path).notes
    assert "t.jpg" in note and "EXIF orientation 3" in note and "assumed" in note
    assert load_files(path, exif="displayed").notes == []
    assert load_files(path, exif="stored").annotations.images[0].objects[0].box == (
        140,
        50,
        180,
        90,
    )


@pytest.mark.parametrize(
    ("option", "flag"),
    [
        ({"default_class": "cat"}, "--class cat"),
        ({"units": "percent"}, "--units percent"),
        ({"pixel_size": 0.5}, "--pixel-size 0.5"),
        ({"exif": "stored"}, "--exif stored"),
    ],
)
def test_unused_option_is_reported(option, flag, write_file, load_files):
    [note] = load_files(write_file("x.json", coco(BBOX)), **option).notes
    assert note.startswith(f"{flag} was unused")
