"""`convert` replaces only its own earlier output, and only with a complete one."""

import json

import pytest

import fewbox
from fewbox.storage import staging

HEADER = "image,class,xmin,ymin,xmax,ymax\n"
CAT, DOG = "a.jpg,cat,10,10,50,50\n", "b.jpg,dog,10,10,60,60\n"


@pytest.fixture
def convert(tmp_path, write_file, write_image):
    write_image("b.jpg")

    def convert_rows(rows, to, out, **options):
        table = write_file("table.csv", HEADER + rows)
        return fewbox.convert(table, tmp_path / "images", to=to, out=tmp_path / out, **options)

    return convert_rows


@pytest.mark.parametrize("name", ["yolo", "voc", "labelme"])
def test_overwrite_leaves_no_stale_file_and_keeps_the_users(convert, tmp_path, name):
    convert(CAT + DOG, name, "out")
    (tmp_path / "out/notes.md").write_text("mine")
    convert(DOG, name, "out", overwrite=True)
    counts = fewbox.check(tmp_path / "out", tmp_path / "images")
    assert (counts["images"], counts["boxes"], list(counts["classes"])) == (1, 1, ["dog"])
    assert not list((tmp_path / "out").rglob("a.*"))
    assert (tmp_path / "out/notes.md").read_text() == "mine"


def test_an_edited_file_is_kept(convert, tmp_path):
    convert(CAT + DOG, "voc", "out")
    (tmp_path / "out/a.xml").write_text("edited")
    assert ".files_edited_1" in convert(DOG, "voc", "out", overwrite=True)["notes"][-1]
    assert (tmp_path / "out/.files_edited_1/a.xml").read_text() == "edited"


def test_unknown_yolo_labels_are_not_renumbered(convert, write_file):
    write_file("out/labels/train/c.txt", "0 0.5 0.5 0.1 0.1\n")
    with pytest.raises(fewbox.UserError, match=r"c\.txt is not part"):
        convert(DOG, "yolo", "out", overwrite=True)


def test_a_side_file_needs_overwrite(convert, write_file, tmp_path):
    config = write_file("tasks.config.xml", "mine")
    with pytest.raises(fewbox.UserError, match=r"tasks\.config\.xml already exists"):
        convert(CAT, "label-studio", "tasks.json")
    assert config.read_text() == "mine" and not (tmp_path / "tasks.json").exists()
    paths = convert(CAT, "label-studio", "tasks.json", overwrite=True)["paths"]
    assert paths == [tmp_path / "tasks.json", config] and "<View>" in config.read_text()


def test_a_link_never_replaces_an_input_image(convert, write_image, tmp_path):
    image = write_image("train/a.jpg")
    with pytest.raises(fewbox.UserError, match="is an input"):
        fewbox.convert(
            convert(CAT, "csv", "../" + tmp_path.name + ".csv")["paths"],
            tmp_path / "images",
            to="yolo",
            out=tmp_path,
            overwrite=True,
        )
    assert not image.is_symlink() and not (tmp_path / "labels").exists()


def test_labelme_files_beside_the_images_refer_to_them_by_name(convert, tmp_path):
    convert(CAT, "labelme", "images", overwrite=True)
    assert json.loads((tmp_path / "images/a.json").read_bytes())["imagePath"] == "a.jpg"


def test_an_interrupted_swap_restores_the_earlier_export(convert, tmp_path, monkeypatch):
    def read_files():
        return {p: p.read_bytes() for p in (tmp_path / "out").rglob("*") if p.is_file()}

    def move_or_interrupt(source, destination, move_path=staging._move_path):
        if source.parent.suffix == ".pending" and source.name == "data.yaml":
            raise KeyboardInterrupt
        move_path(source, destination)

    convert(CAT + DOG, "yolo", "out")
    before = read_files()
    monkeypatch.setattr(staging, "_move_path", move_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        convert(DOG, "yolo", "out", overwrite=True)
    assert read_files() == before
