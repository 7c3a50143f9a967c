import json
import subprocess
import sys

from format_samples import BBOX, DOT, coco

from fewbox.cli import main


def test_check_counts_and_lists_problems(write_file, capsys):
    path = write_file("x.json", coco(BBOX, DOT, {"bbox": [1, 1, 0, 0]}))
    assert main(["check", str(path), "--json", "--rename", "dog=wolf"]) == 2
    result = json.loads(capsys.readouterr().out)
    assert [result[key] for key in ("images", "boxes", "points", "tags")] == [1, 1, 1, 0]
    assert result["classes"]["wolf"]["to_label"] == 1
    assert "annotation 3" in result["problems"][0]
    assert main(["check", str(path), "--skip-bad"]) == 0


def test_convert_overwrites_only_when_told_and_never_an_input(write_file, tmp_path):
    path = write_file("x.json", coco(BBOX))
    command = ["convert", str(path), "--to", "csv", "--out"]
    assert [main([*command, str(tmp_path / "x.csv")]) for _ in range(2)] == [0, 2]
    assert main([*command, str(tmp_path / "x.csv"), "--overwrite"]) == 0
    assert main([*command, str(path), "--overwrite"]) == 2
    assert json.loads(path.read_text()) == coco(BBOX)


def test_check_needs_no_torch(write_file):
    code = "import sys, fewbox.cli; sys.exit(fewbox.cli.main() or 'torch' in sys.modules)"
    command = [sys.executable, "-c", code, "check", write_file("x.json", coco(BBOX))]
    assert subprocess.run(command, check=False).returncode == 0
