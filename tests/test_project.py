"""The layout's rules, and the package as users install it."""

import ast
import os
import shutil
import subprocess
import sys
import zipfile
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
import timm
from paths import ROOT
from safetensors.torch import save_file

PACKAGES = {
    "fewbox": ROOT / "fewbox",
    "group_rcnn": ROOT / "projects/GroupRCNN/group_rcnn",
    "csrfcn": ROOT / "projects/CSRFCN/csrfcn",
    "fewbox_common": ROOT / "projects/common/fewbox_common",
}
TORCH_DIRECTORIES = ("config", "data", "engine", "modeling", "ops")


def get_directory(module):
    """Return the dotted name of the directory that holds a module or an imported name."""
    package, _, rest = module.partition(".")
    child = rest.partition(".")[0]
    return f"{package}.{child}" if child and (PACKAGES[package] / child).is_dir() else package


def iter_imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def dependencies():
    """Each directory's set of imported directories."""
    graph = defaultdict(set)
    for package, root in PACKAGES.items():
        for path in root.rglob("*.py"):
            source = get_directory(".".join([package, *path.relative_to(root).parts]))
            names = (name for name in iter_imports(path) if name.partition(".")[0] in PACKAGES)
            graph[source] |= set(map(get_directory, names)) - {source}
    return graph


def test_imports_run_one_way_between_packages(dependencies):
    pairs = {(a.split(".")[0], b.split(".")[0]) for a in dependencies for b in dependencies[a]}
    assert {pair for pair in pairs if pair[0] != pair[1]} == {
        ("fewbox", "group_rcnn"),
        ("fewbox", "csrfcn"),
        *((package, "fewbox_common") for package in ("fewbox", "group_rcnn", "csrfcn")),
    }


def test_directories_have_no_import_cycle(dependencies):
    assert len(list(TopologicalSorter(dependencies).static_order())) > 20


def test_only_the_model_directories_import_torch():
    package = PACKAGES["fewbox_common"]
    paths = [path.relative_to(package.parent).with_suffix("") for path in package.rglob("*.py")]
    modules = [".".join(path.parts) for path in paths if path.parts[1] not in TORCH_DIRECTORIES]
    script = f"import sys, fewbox.cli, {', '.join(modules)}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_built_wheel_works_outside_the_checkout(task, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for directory in ("fewbox", "projects"):
        shutil.copytree(ROOT / directory, source / directory)
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = ["pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", "-w", tmp_path, source]
    subprocess.run([sys.executable, "-m", *build], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    shipped = {path.name for path in site.rglob("*")}
    for directory in (ROOT / "fewbox", *ROOT.glob("projects/*/*/")):
        expected = [p for p in directory.rglob("*") if p.suffix in (".py", ".yaml", ".html", ".js")]
        assert [path for path in expected if path.name not in shipped] == []

    # -S leaves out .pth files, and with them the checkout's editable install.
    libraries = [entry for entry in sys.path if entry.endswith("site-packages")]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(site), *libraries])}
    tiny = "MODEL.PRETRAINED False MODEL.TRUNK.NAME test_vit SOLVER.MAX_ITER 2 INPUT.VIEWS.SIDE 64"
    command = [sys.executable, "-S", "-c", "import sys, fewbox.cli; sys.exit(fewbox.cli.main())"]
    arguments = [task / "boxes.json", task / "points.json", "--images", task / "images"]
    arguments += ["--out", "run", "--opts", *tiny.split()]
    result = subprocess.run(
        [*command, "label", *arguments],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "run" / "report.html").exists()
    titles = {line.split()[0] for line in result.stderr.splitlines() if line.strip()}
    assert titles == {"Reading", "Training", "Finishing", "Labelling"}  # no library prints anything
    arguments = ["run/dataset.json", *arguments[2:]]
    arguments[arguments.index("run")] = "detector"
    subprocess.run([*command, "train", *arguments], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "detector" / "report.html").exists()


def run_fewbox(setup, *words, **environment):
    script = f"import sys; {setup}; import fewbox.cli; sys.exit(fewbox.cli.main())"
    command = [sys.executable, "-c", script, *words]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_without_detectron2_the_file_commands_work_and_the_others_say_so(task, tmp_path):
    def run(*words):
        return run_fewbox("sys.modules['detectron2'] = None", *words)

    boxes, options = task / "boxes.json", ["--images", task / "images", "--out", tmp_path / "out"]
    assert run("check", boxes).returncode == 0
    assert run("eval", "--truth", boxes, "--boxes", boxes).returncode == 0
    for words in (["label", boxes], ["train", boxes], ["detect", "--model", tmp_path]):
        result = run(*words, *options)
        assert result.returncode == 2
        assert result.stderr.count("\n") == 1 and "fewbox.install" in result.stderr
    assert run("convert", boxes, *options, "--to", "yolo").returncode == 0


def test_offline_the_message_says_where_to_put_the_backbone(task, tmp_path):
    name, run = "test_vit.r160_in1k", tmp_path / "run"
    words = ["train", task / "boxes.json", "--images", task / "images", "--out", run, "--opts"]
    words += f"MODEL.TRUNK.NAME {name} SOLVER.MAX_ITER 2 INPUT.VIEWS.SIDE 64".split()
    offline = {"HOME": str(tmp_path), "HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    result = run_fewbox("pass", *words, **offline)
    assert result.returncode == 2 and f"huggingface.co/timm/{name}" in result.stderr
    directory = Path(result.stderr.split()[-1])
    assert directory.is_relative_to(tmp_path)
    directory.mkdir(parents=True)
    save_file(timm.create_model(name).state_dict(), directory / "model.safetensors")
    assert run_fewbox("pass", *words, **offline).returncode == 0
