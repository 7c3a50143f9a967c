import csv
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import globox
import pytest
from format_samples import BBOX, DOT, KEYPOINT, coco, task
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO

from fewbox_common.annotations import AnnotationSet, Image, Object, Origin
from fewbox_common.formats import OUTPUT_FORMATS, export
from fewbox_common.ingest.inputs import Inputs, load_inputs

LABELS = ["=1+1", "<script>", 'a "b", c', "é; 猫", "no", "7"]


@st.composite
def generate_objects(draw):
    """Generate objects in separate cells, so that no two are merged."""
    items = []
    for cell in range(draw(st.integers(1, 4))):
        x, y = 50 * cell + draw(st.floats(0, 9)), draw(st.floats(0, 40))
        box = (x, y, x + 20 + cell, y + draw(st.floats(5, 50)))
        kinds = [
            {"box": box},
            {"box": box, "crowd": True},
            {"point": (x, y)},
            {"box": box, "point": (x + 1, y + 1), "origin": Origin.PREDICTED, "score": 0.25},
        ]
        items.append(Object(draw(st.sampled_from(LABELS)), **draw(st.sampled_from(kinds))))
    return items


@pytest.mark.parametrize("name", OUTPUT_FORMATS)
@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(items=generate_objects(), tags=st.lists(st.sampled_from(LABELS), unique=True, max_size=2))
def test_round_trip(name, items, tags, load_files, tmp_path):
    items = [*items, Object("7", (0, 95, 200, 100))]
    image = Image("a.jpg", 200, 100, items, tags, path=tmp_path / "images/a.jpg")
    with tempfile.TemporaryDirectory() as out:
        paths = export(Inputs(AnnotationSet([image], dict.fromkeys(LABELS)), []), name, Path(out))
        (restored,) = load_files(paths[0]).annotations.images
    if name in ("voc", "yolo"):
        items, tags = [replace(item, point=None) for item in items if item.box], []
    if name == "yolo":
        items = [replace(item, score=None) for item in items if not item.crowd]
    assert (restored.file_name, restored.tags) == ("a.jpg", tags)
    by_position = (
        sorted(s, key=lambda i: (i.box or i.point)[1] > 90) for s in (items, restored.objects)
    )
    in_order = (sorted(side, key=lambda item: item.box is None) for side in by_position)
    for old, new in zip(*in_order, strict=True):
        assert (new.box, new.point) == tuple(
            pytest.approx(v, abs=1e-3) for v in (old.box, old.point)
        )
        assert replace(new, box=old.box, point=old.point, id=None, unique_id=None) == old


@pytest.mark.parametrize("name", ["coco", "cvat", "voc", "labelme", "yolo"])
def test_globox_reads_what_we_write(name, write_file, load_files, tmp_path):
    (path,) = export(load_files(write_file("x.json", coco(BBOX))), name, tmp_path / "out")
    readers = globox.AnnotationSet
    if name == "yolo":
        parsed = readers.from_yolo_v5(path / "labels/train", image_folder=path / "images/train")
    else:
        parsed = getattr(readers, "from_pascal_voc" if name == "voc" else f"from_{name}")(path)
    (box,) = parsed.all_boxes
    assert box.ltrb == pytest.approx((20, 10, 60, 50))
    assert box.label == ("0" if name == "yolo" else "cat")


def test_pycocotools_reads_ids_that_collided(write_file, load_files, tmp_path):
    inputs = load_files(write_file("b.json", coco(BBOX)), write_file("c.json", coco(DOT)))
    assert export(inputs, None, tmp_path) == []
    parsed = COCO(export(inputs, "coco", tmp_path)[0])
    assert parsed.anns[1]["point"] == [150, 75]
    assert (parsed.anns[2]["source_id"], parsed.anns[2]["area"]) == (1, 1600)


def test_label_studio_gets_its_own_names_back(write_file, load_files, tmp_path):
    inputs = load_files(write_file("x.json", [task([KEYPOINT])]))
    inputs.annotations.images[0].objects[0].box = (100, 50, 200, 100)
    tasks, config = export(inputs, None, tmp_path / "out")
    (written,) = json.loads(tasks.read_text())
    assert written["data"] == task()["data"]
    box = written["predictions"][0]["result"][0]
    assert [box["value"][key] for key in ("x", "y", "width", "height")] == [50] * 4
    assert f'<RectangleLabels name="{box["from_name"]}" toName="img">' in config.read_text()
    assert 'value="$photo"' in config.read_text()


def test_yolo_validates_on_ground_truth_only(tmp_path):
    images = [
        Image(f"{origin}{n}.jpg", 9, 9, [Object("cat", (1, 1, 5, 5), origin=origin)])
        for origin in (Origin.ANNOTATED, Origin.PREDICTED)
        for n in range(10)
    ]
    (path,) = export(Inputs(AnnotationSet(images, {"cat": 1}), []), "yolo", tmp_path)
    assert [file.name[:5] for file in (path / "labels/val").iterdir()] == ["given"] * 2
    assert len(list((path / "labels/train").iterdir())) == 18


@pytest.mark.parametrize("name", ["voc", "labelme", "yolo"])
def test_output_paths_are_unique_and_inside_the_directory(name, tmp_path):
    names = ["../../x.jpg", "..\\..\\x.png", f"{tmp_path}/x.jpg", "X.jpg", "...jpg"]
    images = [Image(file, 9, 9, [Object("cat", (1, 1, 5, 5))]) for file in names]
    (out,) = export(Inputs(AnnotationSet(images, {"cat": 1}), []), name, tmp_path / "a/b")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert all(path.is_relative_to(out) for path in files)
    assert sum(path.stem not in ("data", "made_boxes") for path in files) == len(names)


def test_a_formula_stays_text_in_csv(write_file, tmp_path):
    inputs = load_inputs(
        [write_file("x.json", coco(BBOX, name="@a.jpg", classes=[(0, "=1+1")]))], None
    )
    (path,) = export(inputs, "csv", tmp_path)
    assert list(csv.reader(path.read_text().splitlines()))[1][:2] == ["'@a.jpg", "'=1+1"]
