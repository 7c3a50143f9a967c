"""`fewbox eval`, against pycocotools, detectron2's VOC code and manually computed values."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fewbox.cli import main

CATEGORIES = [{"id": 7, "name": "ant"}, {"id": 3, "name": "bee"}, {"id": 9, "name": "unused"}]


@pytest.fixture
def evaluate(tmp_path, capsys, monkeypatch):
    """Run the command, and return the JSON or, if it fails, the message."""
    monkeypatch.chdir(tmp_path)

    def run(truth, boxes, *options):
        names = []
        for name, content in (("truth.json", truth), ("boxes.json", boxes)):
            if not isinstance(content, str):
                (tmp_path / name).write_text(json.dumps(content))
            names.append(content if isinstance(content, str) else name)
        capsys.readouterr()
        status = main(["eval", "--truth", names[0], "--boxes", names[1], "--json", *options])
        output = capsys.readouterr()
        return {0: lambda: json.loads(output.out), 2: lambda: output.err}[status]()

    return run


def create_dataset(rows, images=(1,), name="{}.jpg"):
    return {
        "info": {},
        "images": [
            {"id": i, "file_name": name.format(i), "width": 400, "height": 400} for i in images
        ],
        "categories": CATEGORIES,
        "annotations": [
            {"id": id, "image_id": 1, "category_id": 7, "iscrowd": 0, "area": 1, **row}
            for id, row in enumerate(rows, 1)
        ],
    }


def generate_case(seed, objects, tied=True):
    """Boxes on a coarse grid, so that IoUs tie and meet thresholds. Some leave the image."""
    rng, images, truth, predictions = np.random.default_rng(seed), [5, 2, 9, 4], [], []
    for _ in range(objects):
        ids = {"image_id": int(rng.choice(images[:3])), "category_id": int(rng.choice([7, 3]))}
        box = 4 * np.concatenate([rng.integers(0, 12, 2), rng.integers(4, 12, 2)])
        truth.append({**ids, "bbox": box.tolist(), "iscrowd": int(rng.random() < 0.15)})
        for _ in range(rng.integers(4)):
            moved = {"image_id": 4} if rng.random() < 0.1 else {}
            score = round(rng.random(), 1) if tied else rng.random()
            shifted = (box + 4 * rng.integers(-1, 2, 4)).tolist()
            predictions.append({**ids, **moved, "bbox": shifted, "score": score})
    return create_dataset(truth, images), predictions


def run_pycocotools(truth, predictions, limit):
    coco = COCO()
    coco.dataset = json.loads(json.dumps(truth))
    coco.createIndex()
    run = COCOeval(coco, coco.loadRes([dict(row) for row in predictions]), "bbox")
    run.params.maxDets, run.params.areaRng = [limit], run.params.areaRng[:1]
    run.evaluate()
    run.accumulate()
    precision = 100 * run.eval["precision"][:, :, :2, 0, 0]  # the classes with ids 3 and 7
    overall = [precision.mean(), precision[0].mean(), precision[5].mean()]
    by_class = {"bee": precision[..., 0].mean(), "ant": precision[..., 1].mean()}
    return [*overall, 100 * run.eval["recall"][:, :2].mean()], by_class


@pytest.mark.parametrize(
    ("seed", "objects", "options", "limit"),
    [(0, 20, [], 100), (1, 90, [], 100), (2, 60, ["--max-boxes", "5"], 5), (3, 500, [], 10_000)],
)
def test_coco_equals_pycocotools(evaluate, seed, objects, options, limit):
    truth, predictions = generate_case(seed, objects)
    overall, by_class = run_pycocotools(truth, predictions, limit)
    for boxes in (predictions, create_dataset(predictions, [9, 5, 4, 2], "elsewhere\\{}.png")):
        result = evaluate(truth, boxes, *options)
        assert [result[key] for key in ("AP", "AP50", "AP75", "AR")] == pytest.approx(overall)
        assert result["per_class"] == pytest.approx(by_class)


@pytest.mark.parametrize(
    ("fields", "expected_ap"),
    [({"iscrowd": 1, "attributes": {"occluded": False}}, 100), ({"ignore": 1}, 100 * 51 / 101)],
)
def test_only_iscrowd_marks_a_crowd(evaluate, fields, expected_ap):
    truth = create_dataset([{"bbox": [0, 0, 9, 9]}, {"bbox": [50, 0, 9, 9], **fields}])
    results = [{"image_id": 1, "category_id": 7, "bbox": [0, 0, 9, 9], "score": 0.9}]
    assert evaluate(truth, results)["AP"] == pytest.approx(expected_ap)


def test_categories_with_one_name_are_scored_separately(evaluate):
    rows = [{"bbox": [0, 0, 9, 9]}, {"bbox": [50, 0, 9, 9], "category_id": 3}]
    categories = {"categories": [{"id": id, "name": "crane"} for id in (3, 7)]}
    results = [{"image_id": 1, "category_id": 7, "score": 0.9, **rows[0]}]
    for boxes in (results, create_dataset(results) | categories):
        result = evaluate(create_dataset(rows) | categories, boxes)
        assert result["per_class"] == {"crane (id 3)": 0, "crane (id 7)": 100}


@pytest.mark.parametrize("options", [["--rename", "bee=ant"], ["--ignore", "bee"]])
def test_results_of_renamed_and_ignored_classes(evaluate, options):
    rows = [{"bbox": [0, 0, 9, 9], "category_id": 7}, {"bbox": [50, 0, 9, 9], "category_id": 3}]
    results = [{"image_id": 1, "score": 0.9, **row} for row in rows]
    assert evaluate(create_dataset(rows), results, *options)["per_class"] == {"ant": 100}


def test_placeholders_in_ground_truth(evaluate):
    rows = [{"bbox": [x - 8, 42, 16, 16], "point": [x, 50]} for x in (20, 60, 100)]
    assert "no true box" in evaluate(create_dataset(rows), [])
    notes = evaluate(create_dataset([*rows, {"bbox": [0, 0, 9, 9]}]), [])["notes"]
    assert "placeholder boxes around clicks, scored as true: 3" in notes


def test_more_than_100_objects_can_score_100(evaluate):
    rows = [{"bbox": [20 * (i % 20), 20 * (i // 20), 15, 15]} for i in range(300)]
    assert evaluate(create_dataset(rows), create_dataset(rows))["AP"] == 100
    assert evaluate(create_dataset(rows), create_dataset(rows), "--max-boxes", "100")[
        "AR"
    ] == pytest.approx(100 / 3)


def test_a_table_of_boxes_is_scored_against_voc_files(evaluate, tmp_path):
    box = "<bndbox><xmin>11</xmin><ymin>11</ymin><xmax>90</xmax><ymax>90</ymax></bndbox>"
    (tmp_path / "a.xml").write_text(
        f"<annotation><filename>a.jpg</filename><object><name>ant</name>{box}</object></annotation>"
    )
    rows = ["image;label;xmin;ymin;xmax;ymax;score", "a.jpg;Ant;10;10;90;90;0.5"]
    (tmp_path / "found.csv").write_text("\n".join([*rows, "a.jpg;Ant;100;10;190;90;0.9"]))
    assert evaluate("a.xml", "found.csv", "--metric", "voc")["per_class"] == {"ant": 50}


def test_voc_equals_detectron2(evaluate, tmp_path, monkeypatch):
    from detectron2.evaluation.pascal_voc_evaluation import voc_eval

    monkeypatch.setattr(np, "bool", bool, raising=False)
    truth, predictions = generate_case(4, 80, tied=False)
    for image in truth["images"]:
        objects = "".join(
            f"<object><name>{row['category_id']}</name><pose/><truncated>0</truncated>"
            f"<difficult>{row['iscrowd']}</difficult><bndbox><xmin>{x + 1}</xmin>"
            f"<ymin>{y + 1}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
            for row in truth["annotations"]
            for x, y, w, h in [row["bbox"]]
            if row["image_id"] == image["id"]
        )
        (tmp_path / f"{image['id']}.xml").write_text(f"<annotation>{objects}</annotation>")
    (tmp_path / "list").write_text("5\n2\n9\n4\n")
    (tmp_path / "7.txt").write_text(
        "".join(
            f"{row['image_id']} {row['score']} {x + 1} {y + 1} {x + w} {y + h}\n"
            for row in predictions
            for x, y, w, h in [row["bbox"]]
            if row["category_id"] == 7
        )
    )
    result = evaluate(truth, predictions, "--metric", "voc")
    for key, eleven in (("per_class", False), ("per_class_AP11", True)):
        # It asks for more than its threshold. The VOC devkit asks for 0.5 or more.
        expected = voc_eval("{}.txt", f"{tmp_path}/{{}}.xml", "list", "7", 0.5 - 1e-9, eleven)[2]
        assert result[key]["ant"] == pytest.approx(100 * expected)


@pytest.fixture
def devkit(tmp_path):
    def xml(*boxes):
        return "<annotation>{}</annotation>".format(
            "".join(
                f"<object><name>{wnid}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
                f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
                for wnid, x1, y1, x2, y2 in boxes
            )
        )

    (tmp_path / "xml").mkdir()
    for name, text in {
        "xml/a.xml": xml(("n1", 0, 0, 9, 9), ("n2", 0, 0, 99, 99), ("n2", 10, 0, 109, 99)),
        "xml/b.xml": xml(("n1", 0, 0, 9, 9), ("n3", 0, 0, 99, 99)),
        "val.txt": "a 4\r\n\r\nb 17\r\nempty 20\r\n",
        "map.txt": "n1 1 small one\nn2 2 crowded\nn3 3 missed\nn4 4 absent\n",
        "black.txt": "17 n1\n",
        "found.txt": "20 1 0.9 0 0 9 9\n"  # wrong, in an image with no XML
        "17 1 0.8 50 50 60 60\n"  # blacklisted
        "4 1 0.7 0 0 4 4\n"  # IoU 25/100, and the threshold is 100/400
        "4 2 0.6 0 0 99 99\n"
        "4 2 0.5 1 0 100 99\n"  # takes the free box, where VOC would call it wrong
        "4 4 0.5 0 0 9 9\n",
    }.items():
        (tmp_path / name).write_text(text)
    lists = ["--image-list", "val.txt", "--classes", "map.txt", "--blacklist", "black.txt"]
    return ["xml", "found.txt", "--metric", "ilsvrc", *lists]


def test_ilsvrc_by_hand(evaluate, devkit):
    result = evaluate(*devkit)
    assert (result["AP"], result["per_class"]) == (50, {"n1": 50, "n2": 100, "n3": 0})


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("5 1 1 0 0 9 9", "no index 5"),
        ("4 8 1 0 0 9 9", "no id 8"),
        ("4 1 nan 0 0 9 9", "NaN"),
        ("4", "<ymax>"),
    ],
)
def test_a_bad_prediction_is_named(evaluate, devkit, tmp_path, line, cause):
    (tmp_path / "found.txt").write_text(f"4 1 1 0 0 9 9\n{line}\n")
    message = evaluate(*devkit)
    assert "found.txt, line 2" in message and cause in message


def test_mismatched_files_are_refused(evaluate):
    box = {"bbox": [0, 0, 9, 9], "score": 1}
    truth = create_dataset([{"bbox": [0, 0, 9, 9]}])
    assert "shares no image name" in evaluate(truth, create_dataset([box], name="other.jpg"))
    assert "no image_id 8" in evaluate(truth, [{**box, "image_id": 8, "category_id": 7}])
    assert "no true box" in evaluate(create_dataset([{**box, "origin": "made"}]), truth)
    assert "no boxes" in evaluate(truth, create_dataset([{"point": [1, 1]}]))
    Path("tags.csv").write_text("image,label\n1.jpg,ant\n")
    assert "no boxes" in evaluate(truth, "tags.csv")
    assert evaluate(truth, [])["AP"] == evaluate(truth, create_dataset([]))["AP"] == 0


def test_curves_show_names_as_text_and_nothing_imports_torch(tmp_path):
    rows = [{"bbox": [0, 0, 9, 9]}, {"bbox": [50, 0, 9, 9]}]
    for name, annotations in (("truth.json", rows), ("boxes.json", rows[:1])):
        content = {**create_dataset(annotations), "categories": [{"id": 7, "name": "<i>ant</i>"}]}
        (tmp_path / name).write_text(json.dumps(content))
    code = "import sys, fewbox.cli; sys.exit(fewbox.cli.main() or 'torch' in sys.modules)"
    options = ["eval", "--truth", "truth.json", "--boxes", "boxes.json", "--curves", "curves.html"]
    output = subprocess.check_output(
        [sys.executable, "-c", code, *options], cwd=tmp_path, text=True
    )
    assert ["mean", "50.5", "50.5", "50.5", "50.0"] in [
        line.split() for line in output.splitlines()
    ]
    page = (tmp_path / "curves.html").read_text()
    assert "&lt;i&gt;ant" in page and "<i>" not in page
    assert " 50,0.0 51,100.0 " in page
