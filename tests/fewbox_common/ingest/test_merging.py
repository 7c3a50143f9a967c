import random
from itertools import permutations

import pytest
from format_samples import BBOX, BOX, CLICK, CLICKED_BOX, DOT, coco

from fewbox_common.formats.coco import write_coco
from fewbox_common.ingest.inputs import load_inputs

HEADER = "image,class,xmin,ymin,xmax,ymax,x,y"


def generate_rows(rng):
    """Return CSV rows of crowded, nested and overlapping boxes, clicks, placeholders and tags."""
    rows = []
    for image in "abc":
        for _ in range(rng.randint(1, 25)):
            label, x, y = (
                rng.choice(["cat", "cat", "dog"]),
                rng.randint(30, 60),
                rng.randint(30, 60),
            )
            box = ",".join(str(v + s * rng.randint(5, 25)) for s in (-1, 1) for v in (x, y))
            placeholder = f"{x - 2},{y - 2},{x + 2},{y + 2}"
            click, empty_box = f"{x},{y}", ",,,"
            shapes = [(box, ","), (empty_box, click), (box, click), (placeholder, click)]
            for shape in rng.sample([*shapes, (empty_box, ",")], rng.randint(1, 2)):
                rows.append(",".join([f"{image}.jpg", label, *shape]))
    return rows


def summarize_inputs(paths):
    return {
        image.file_name: (
            sorted(image.tags),
            sorted((item.label, item.box or (), item.point or ()) for item in image.objects),
        )
        for image in load_inputs(paths, None).annotations.images
    }


@pytest.fixture
def write_rows(write_file):
    return lambda name, rows: write_file(name, "\n".join([HEADER, *rows]))


@pytest.mark.parametrize("seed", range(40))
def test_result_is_independent_of_split_and_order(seed, write_rows):
    rng = random.Random(seed)
    rows = generate_rows(rng)
    expected = summarize_inputs([write_rows("all.csv", rows)])
    for file_count in (1, 2, 3, len(rows)):
        rng.shuffle(rows)
        cuts = [0, *sorted(rng.sample(range(1, len(rows)), file_count - 1)), len(rows)]
        paths = [write_rows(f"{i}.csv", rows[cuts[i] : cuts[i + 1]]) for i in range(file_count)]
        assert summarize_inputs(paths) == expected


@pytest.mark.parametrize("seed", range(20))
def test_copies_and_earlier_outputs_add_no_objects(seed, write_rows, tmp_path):
    rows = generate_rows(random.Random(seed))
    original, output = write_rows("a.csv", rows), tmp_path / "dataset.json"
    write_coco(load_inputs([original], None).annotations, output)
    expected = summarize_inputs([original])
    for paths in ([original, write_rows("b.csv", rows)], [original, output], [output, original]):
        assert summarize_inputs(paths) == expected


def test_second_click_file_loses_nothing(write_rows, load_files):
    first = write_rows("a.csv", [f"a.jpg,cat,,,,,{x},50" for x in (20, 110, 180)])
    inputs = load_files(first, write_rows("b.csv", ["a.jpg,cat,,,,,45,50"]))
    assert [item.point[0] for _, item in inputs.annotations.iter_objects()] == [20, 110, 180, 45]
    assert inputs.notes == []


@pytest.mark.parametrize("row", ["a.jpg,cat,22,9,63,50,,", "a.jpg,dog,,,,,154,73"])
def test_second_annotator_is_kept_and_reported(row, write_file, write_rows, load_files):
    inputs = load_files(write_file("a.json", coco(BBOX, DOT)), write_rows("b.csv", [row]))
    assert len(inputs.annotations.images[0].objects) == 3
    assert "b.csv" in inputs.notes[0] and "second annotator" in inputs.notes[0]


def test_correction_replaces_prediction_in_any_order(write_file, read_objects):
    click = {"point": [30.4999, 20]}
    records = [
        click,
        {"point": [30.5001, 20], "bbox": [0, 0, 50, 50], "origin": "made", "score": 0.5},
        click | BBOX | {"origin": "corrected"},
    ]
    paths = [write_file(f"{index}.json", coco(record)) for index, record in enumerate(records)]
    for ordered in permutations(paths):
        assert read_objects(*ordered) == [("cat", BOX[1], (30.5, 20))]


def test_equal_clicks_with_different_ids_in_one_file_stay_distinct(write_file, read_objects):
    paths = [write_file(name, coco(DOT, DOT)) for name in ("a.json", "b.json")]
    assert read_objects(paths[0]) == read_objects(*paths) == [CLICK, CLICK]


def test_box_and_its_click_are_one_object(write_file, read_objects):
    clicks = write_file("c.json", coco({"point": [30, 20]}, DOT))
    assert read_objects(write_file("b.json", coco(BBOX)), clicks) == [CLICKED_BOX, CLICK]


def test_nested_boxes_each_get_a_click(write_file, read_objects):
    records = [{"bbox": [0, 0, 100, 100]}, {"bbox": [45, 45, 10, 10]}]
    path = write_file("x.json", coco(*records, {"point": [50, 50]}, {"point": [90, 90]}))
    assert [point for _, _, point in read_objects(path)] == [(90, 90), (50, 50)]


def test_off_center_click_stays_if_most_boxes_are_unclicked(write_file, write_rows, read_objects):
    path = write_file("x.json", coco(BBOX, {"bbox": [100, 10, 40, 40]}, {"point": [58, 30]}))
    assert read_objects(path)[2] == ("cat", None, (58, 30))
    rows = [f"{index}.jpg,cat,20,10,60,50,," for index in range(5)]
    rows += [f"{index}.jpg,cat,,,,,{58 + 10 * index},30" for index in range(5)]
    assert len(summarize_inputs([write_rows("x.csv", rows)])["0.jpg"][1]) == 2


def test_many_overlapping_objects_on_one_image(write_rows):
    rng = random.Random(0)
    corners = [(rng.uniform(0, 2000), rng.uniform(0, 2000)) for _ in range(5000)]
    boxes = [f"a.jpg,cat,{x},{y},{x + 20},{y + 20},," for x, y in corners]
    clicks = [
        f"a.jpg,cat,,,,,{x + rng.uniform(1, 19)},{y + rng.uniform(1, 19)}" for x, y in corners
    ]
    _, objects = summarize_inputs([write_rows("b.csv", boxes), write_rows("c.csv", clicks)])[
        "a.jpg"
    ]
    assert len(objects) == 5000


def test_classes_join_by_name_and_clicks_keep_their_ids(write_file, load_files):
    clicks = coco({"point": [150, 75]}, classes=[(0, "dog")])
    merged = load_files(write_file("b.json", coco(BBOX)), write_file("c.json", clicks)).annotations
    assert [(i.label, i.unique_id) for _, i in merged.iter_objects()] == [("cat", 2), ("dog", 1)]


def create_keypoint_record(x, width, height, offset=0):
    return {
        "bbox": [x - width / 2, 50 - height / 2, width, height],
        "keypoints": [x + offset, 50, 2],
    }


@pytest.mark.parametrize("offset", [0, 3])
def test_real_boxes_beside_placeholders_are_kept(offset, write_file, read_objects):
    placeholders = [create_keypoint_record(x, 10, 10) for x in (10, 50, 90)]
    clipped = {"bbox": [193, 45, 7, 10], "keypoints": [198, 50, 2]}
    real = [create_keypoint_record(100 + size, size, 30, offset) for size in (20, 30, 40)]
    objects = read_objects(write_file("x.json", coco(*placeholders, clipped, *real)))
    assert [box is not None for _, box, _ in objects] == [False] * 4 + [True] * 3


def test_centered_boxes_of_varied_sizes_are_kept(write_file, read_objects):
    sizes = [20, 20, 20, 22, 24, 26, 28]
    records = [create_keypoint_record(30 + 9 * i, size, size) for i, size in enumerate(sizes)]
    assert all(box for _, box, _ in read_objects(write_file("x.json", coco(*records))))
