import json
import shutil
import signal
import subprocess
import sys
from collections import Counter

import PIL.Image
import pytest

from fewbox.cli import main
from fewbox.server.order import sample_diverse_clicks
from fewbox.server.session import Session
from fewbox.storage.corrections import Corrections
from fewbox.storage.run_directory import RunDirectory
from fewbox.storage.snapshot import Snapshot
from fewbox_common.annotations import AnnotationSet, Image, Object
from fewbox_common.errors import UserError
from fewbox_common.ingest.inputs import Inputs, load_inputs
from group_rcnn import training

BOX = [11.0, 12.5, 43.0, 44.25]


def read_json(path):
    return json.loads(path.read_bytes())


def test_an_edit_survives_a_kill_and_reaches_every_output(run, review):
    scores = [entry["score"] for entry in read_json(run / "boxes.json")["annotations"]]
    first = review(run)
    click = first.request_json("click/0")
    assert click["score"] == min(scores)
    first.request_json("click/0", {"box": BOX})
    first.process.kill()
    first.process.wait()
    with (run / "corrections.jsonl").open("a") as journal:
        journal.write('{"image": "sce')  # as a full disk leaves it

    # A background job ignores Ctrl-C, and the server would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    second = review(run)
    expected = {tuple(click["point"]): BOX}
    assert second.read_corrected_boxes() == second.read_corrected_boxes("dataset.json") == expected
    assert "11,12.5,43,44.25" in (run / "export" / "boxes.csv").read_text()
    assert 'x="11.0" y="12.5" width="32.0"' in (run / "report.html").read_text(encoding="utf-8")
    summary = read_json(run / "summary.json")
    assert (summary["corrected_boxes"], summary["made_boxes"]) == (1, len(scores) - 1)
    assert summary["estimate"] and summary["seconds"]

    second.request_json("click/0", {"box": None})
    second.process.send_signal(signal.SIGINT)
    assert second.process.wait(timeout=60) == 0
    assert [entry["score"] for entry in read_json(run / "boxes.json")["annotations"]] == scores


def test_the_same_command_trains_on_corrections(run, review, run_label, monkeypatch, capsys):
    page = review(run)
    point = tuple(page.request_json("click/0")["point"])
    page.request_json("click/0", {"box": BOX})
    assert run_label(run) == 2 and "fewbox review" in capsys.readouterr().err
    page.finish()
    assert run_label(run, "--seed", "1") == 2  # other settings still need --overwrite

    is_validation = []

    def record_and_train(cfg, samples, *rest, train_labeller=training.train_labeller):
        for sample in samples:
            is_validation.extend([sample.can_validate] * sample.objects.boxes.tolist().count(BOX))
        return train_labeller(cfg, samples, *rest)

    monkeypatch.setattr(training, "train_labeller", record_and_train)
    assert run_label(run) == 0
    assert run_label(run) == 2
    assert run_label(run, "--overwrite", "--seed", "1") == 0
    assert is_validation == [False, False] and page.read_corrected_boxes() == {point: BOX}


def test_clicks_alone_start_in_a_review(task, tmp_path, review, run_label, capsys):
    run = tmp_path / "my run"
    assert run_label(run, files=["points.json"]) == 2
    assert f"fewbox review '{run}'" in capsys.readouterr().err
    truth = {e["id"]: e["bbox"] for e in read_json(task / "points_truth.json")["annotations"]}
    boxes = {
        tuple(e["point"]): truth[e["id"]] for e in read_json(task / "points.json")["annotations"]
    }
    drawn = {}
    for indices, status in ((range(1), 2), (range(1, 12), 0)):  # one box leaves two classes without
        page = review(run)
        for index in indices:
            point = tuple(page.request_json(f"click/{index}")["point"])
            x, y, width, height = boxes[point]
            drawn[point] = [x, y, x + width, y + height]
            page.request_json(f"click/{index}", {"box": drawn[point]})
        page.finish()
        assert run_label(run, files=["points.json"]) == status
    assert page.read_corrected_boxes() == drawn
    assert len(read_json(run / "boxes.json")["annotations"]) == len(boxes)


def test_forgetting_the_boxes_costs_no_run(run, run_label):
    before = {path: path.read_bytes() for path in run.glob("*.json")}
    assert run_label(run, "--overwrite", files=["points.json"]) == 2
    assert {path: path.read_bytes() for path in run.glob("*.json")} == before


def test_only_its_own_page_is_served(run, review):
    page = review(run)
    assert page.address.hostname == "127.0.0.1"
    for route, headers in (
        ("/click/0", {}),
        ("/guess/click/0", {}),
        ("click/0", {"Origin": "http://other.example"}),
        ("click/0", {"Origin": "null"}),
        ("click/0", {"Host": f"other.example:{page.address.port}"}),
    ):
        assert [page.request(route, body, headers)[0] for body in (None, {"box": BOX})] == [403] * 2
    for box in ([5, 5, 5, 9], [0, 0, 9, 999], [-1, 0, 9, 9], [0, 0, 9, float("nan")], [1], "text"):
        assert page.request("click/0", {"box": box})[0] == 400
    assert [page.request(route)[0] for route in ("click/9999", "../run.json")] == [400] * 2
    assert not (run / "corrections.jsonl").exists()


def test_an_edited_export_is_kept(run, review):
    (run / "export" / "boxes.csv").write_text("an afternoon's work")
    for index in (0, 1):
        page = review(run)
        page.request_json(f"click/{index}", {"box": BOX})
        page.finish()
    assert [path.read_text() for path in run.glob("export_*/*")] == ["an afternoon's work"]


def test_corrections_follow_the_image_and_the_click(task, tmp_path):
    def annotations(scene, name, *labels):
        path = shutil.copy(task / "images" / scene, tmp_path / name)
        objects = [Object(label, point=(20, 30)) for label in labels]
        return AnnotationSet([Image(name, 128, 96, objects, path=path)])

    ((image, item),) = annotations("scene_001.png", "a.png", "leaf").iter_objects()
    Corrections(tmp_path).save_box(image, item, tuple(BOX))
    for arguments, expected in (
        (("scene_001.png", "moved.png", "renamed"), [True]),
        (("scene_001.png", "a.png", "stone", "leaf"), [False, True]),
        (("scene_002.png", "a.png", "leaf"), [False]),
    ):
        Corrections(tmp_path).apply(changed := annotations(*arguments))
        assert [item.box == tuple(BOX) for _, item in changed.iter_objects()] == expected
    (tmp_path / "corrections.jsonl").write_text("[]\n")
    with pytest.raises(UserError, match="entry 1 is no correction"):
        Corrections(tmp_path)


def test_first_clicks_are_spread_over_images_and_classes():
    def image(number):
        labels = ["common"] * 50 + ["rare"] * (number < 3)
        return Image(str(number), objects=[Object(a, point=(x, 0)) for x, a in enumerate(labels)])

    offered = sample_diverse_clicks(
        AnnotationSet(list(map(image, range(18))), {"common": 1, "rare": 2})
    )
    assert [item.label for _, item in offered] == ["common", "rare"] * 3 + ["common"] * 33
    uses = Counter(image.file_name for image, item in offered if item.label == "common")
    assert list(uses.values()) == [2] * 18


def test_a_snapshot_loses_nothing(task, tmp_path):
    inputs = load_inputs([task / "boxes.json", task / "points.json"], task / "images")
    inputs.annotations.images[0].extras = {"cvat": {"id": "7"}}
    Snapshot(inputs, task / "images", "cvat").save(tmp_path)
    assert Snapshot.load(tmp_path).inputs.annotations == inputs.annotations


def test_a_large_image_has_full_resolution_around_the_click(tmp_path):
    PIL.Image.new("RGB", (5000, 100)).save(path := tmp_path / "wide.png")
    image = Image(path.name, 5000, 100, [Object("a", point=(4500, 50))], path=path)
    Snapshot(Inputs(AnnotationSet([image], {"a": 1}), []), tmp_path, None).save(tmp_path)
    (directory := RunDirectory(tmp_path)).update_state(fingerprint=None, finished=False)
    session = Session(directory, None)
    assert session.describe_click(0)["crops"] == [(0, 0, 5000, 100), (3476, 0, 5000, 100)]
    for layer, size in enumerate([(2048, 41), (1524, 100)]):
        (tmp_path / "got.jpg").write_bytes(session.encode_crop(0, layer))
        assert PIL.Image.open(tmp_path / "got.jpg").size == size


def test_what_cannot_be_reviewed_gets_a_message(run, tmp_path, capsys):
    assert main(["review", str(tmp_path / "nowhere")]) == 2
    assert main(["review", str(run), "--images", str(tmp_path)]) == 2
    RunDirectory(run).update_state(finished=False)
    assert main(["review", str(run)]) == 2
    lines = capsys.readouterr().err.splitlines()
    for words, line in zip(("only clicks", "--images DIR", "not finished"), lines, strict=True):
        assert words in line


def test_a_review_needs_no_torch():
    script = "import sys, fewbox.server.http; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
