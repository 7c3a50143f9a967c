"""Reading Label Studio's JSON, JSON-MIN and CSV exports. Coordinates are in percent."""

import re
from collections import Counter, defaultdict
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from fewbox_common.annotations import Image, Origin, Point
from fewbox_common.formats import shapes
from fewbox_common.formats.fields import parse_marks
from fewbox_common.formats.parsing import Record, parse_json
from fewbox_common.formats.reading import Reading
from fewbox_common.formats.table import Table
from fewbox_common.formats.values import parse_id, parse_number
from fewbox_common.images.names import IMAGE_SUFFIX, LABEL_STUDIO, LABEL_STUDIO_PREFIX

MODEL_VERSION = "fewbox"
# Result type -> the tag of its control in the labelling config, and our default name for it.
CONTROLS = {
    "rectanglelabels": ("RectangleLabels", "boxes"),
    "keypointlabels": ("KeyPointLabels", "clicks"),
    "choices": ("Choices", "tags"),
}
IMAGE_KEYS = ("image", "img", "image_url")
# The keys of a JSON-MIN record that are neither task data nor results.
METADATA_KEYS = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}
CHOICE_KEY = re.compile("choice|tag|class|label|categor", re.I)
JSON_CELL = re.compile(r'\[?\{\s*"')


def matches_format(data: Any) -> bool:
    first = data[0] if isinstance(data, list) and data else data
    if not isinstance(first, dict):
        return False
    is_minimal = isinstance(data, list) and "id" in first and bool(_list_image_keys(first))
    return isinstance(first.get("data"), dict) or "annotation_id" in first or is_minimal


def read(data: list[Record] | Record, reading: Reading) -> None:
    tasks = data if isinstance(data, list) else [data]
    is_minimal = not (tasks and isinstance(tasks[0].get("data"), dict))
    for index, task in enumerate(_expand_minimal(tasks, reading) if is_minimal else tasks, 1):
        with reading.enter_location(location := f"task {task.get('id', index)}"):
            results, is_submitted = _select_results(task, reading)
            image = _read_image(task, results, reading)
            image.is_known_empty = is_submitted and not (results or is_minimal)
            scale = None
            regions = defaultdict(list)  # a shape and its separate labels share an id
            for position, result in enumerate(results, 1):
                regions[result.get("id") or result.get("region", position)].append(result)
            # Points are read last, after the box that is their parent.
            for id, parts in sorted(regions.items(), key=lambda pair: "parentID" in pair[1][0]):
                with reading.enter_location(f"{location}, region {id}"):
                    value = {k: v for part in parts for k, v in part.get("value", {}).items()}
                    if "x" in value or "points" in value:
                        scale = scale or reading.compute_scale(image, 100)
                        _read_region(parts[0], value, scale, is_submitted, image, reading)
                    elif choices := _list_choices(value):
                        for choice in choices:
                            reading.add_tag(image, choice)
                    else:
                        reading.count_skipped(f"{parts[0].get('type', 'other')} results")


def matches_table(table: Table) -> bool:
    return {"annotationid", "leadtime"} <= {*table.fields}


def read_table(table: Table, reading: Reading) -> None:
    """The CSV export has the records of JSON-MIN, with JSON in the cells of results."""
    rows = (zip(table.header, row, strict=False) for _, row in table.rows)
    records = [{k: parse_json(v) if JSON_CELL.match(v) else v for k, v in r if v} for r in rows]
    read(records, reading)


def _expand_minimal(records: list[Record], reading: Reading) -> list[Record]:
    """Convert JSON-MIN's flat records, one per annotation, to the full export's tasks."""
    # A single choice is a bare string, as task data is. Its key or another record identifies it.
    choice_keys = {key for r in records for key in r if isinstance(r[key], dict)}
    choice_keys.update(filter(CHOICE_KEY.search, set().union(*records)))
    if any(reading.options.class_field in record for record in records):
        choice_keys.add(reading.use_option("class_field"))
    tasks: dict[Any, Record] = {}
    for index, record in enumerate(records):
        data, image_keys = {}, _list_image_keys(record)
        results: list[Record] = []
        regions: dict[Any, int] = {}  # without ids, a shape and its labels share only coordinates
        for key, value in ((k, v) for k, v in record.items() if k not in METADATA_KEYS):
            if isinstance(value, str) and key in choice_keys and key not in image_keys:
                value = {"choices": [value]}
            values = value if isinstance(value, list) else [value]
            if not all(isinstance(entry, dict) for entry in values):
                data[key], values = value, []
                if key not in image_keys:
                    note = f"the field '{key}' was not used. --class-field reads it as a tag."
                    reading.add_note("unused fields", note)
            counts: Counter[str] = Counter()
            for entry in values:
                shape = str([entry.get(k) for k in ("x", "y", "width", "height", "points")])
                counts[shape] += 1
                region = regions.setdefault((shape, counts[shape]), len(results) + 1)
                shared = {"region": region} if "x" in entry or "points" in entry else {}
                results.append({"from_name": key, "value": entry, **shared, **entry})
        id = record.get("id", index)
        task = tasks.setdefault(id, {"id": id, "data": data, "annotations": []})
        task["annotations"].append({"result": results})
    return list(tasks.values())


def _select_results(task: Record, reading: Reading) -> tuple[list[Record], bool]:
    """Return the results of one annotation (True), or else of our own prediction (False)."""
    annotations = task.get("annotations") or task.get("completions") or []
    submitted = [a for a in annotations if not (a.get("was_cancelled") or a.get("skipped"))]
    predictions = [p for p in task.get("predictions") or () if isinstance(p, dict)]
    own = [p for p in predictions if p.get("model_version") == MODEL_VERSION and not submitted][-1:]
    reading.count_skipped("cancelled annotations", len(annotations) - len(submitted))
    reading.count_skipped("annotations by a further annotator", len(submitted[1:]))
    unsubmitted = predictions + (task.get("drafts") or [])
    reading.count_skipped("predictions and drafts", len(unsubmitted) - len(own))
    submitted.sort(key=lambda a: (not a.get("ground_truth"), not a.get("result")))
    return [*submitted, *own, {}][0].get("result") or [], bool(submitted)


def _list_image_keys(data: Record) -> list[str]:
    """Return the keys whose values are images. If some are URLs, a bare name is metadata."""
    urls = {key: value for key, value in data.items() if isinstance(value, str)}
    keys = [k for k in urls if k in IMAGE_KEYS or IMAGE_SUFFIX.search(_parse_url(urls[k]))]
    return [key for key in keys if key in IMAGE_KEYS or "/" in urls[key]] or keys


def _parse_url(url: str) -> str:
    """Return the image name in the URL of a local file, an upload or a remote file."""
    if "/data/local-files" in url:
        return parse_qs(url.partition("?")[2].replace("+", "%2B")).get("d", [url])[0]
    if upload := re.search(r"(?:^|[/=])upload/(?:[^?]*/)?([^/?&]*)", url):
        return unquote(upload[1])
    return unquote(urlsplit(url).path).lstrip("/") if re.match(r"\w+://[\w.-]", url) else url


def _read_image(task: Record, results: list[Record], reading: Reading) -> Image:
    if not (keys := _list_image_keys(task["data"])):
        raise ValueError("its data names no image. Export a project that labels images.")
    sized = [result for result in results if "original_width" in result] or [{}]
    to_name = str(sized[0].get("to_name", "image"))
    if len(keys) > 1 and results:  # the export omits the config, which maps `to_name` to a key
        matches = [key for key in keys if key == to_name or {key, to_name} <= {*IMAGE_KEYS}]
        keys = matches if "to_name" in sized[0] else []
    targets = {(result.get("to_name"), result.get("item_index") or 0) for result in sized}
    if not keys or len(targets) > 1 or targets.pop()[1]:
        raise ValueError("it labels several images at once. Make one task of each.")
    name, scope = _parse_url(url := task["data"][keys[0]]), ""
    prefix = "upload/" in url and LABEL_STUDIO_PREFIX.match(name)
    if prefix and not reading.image_directory:
        name, scope = name[prefix.end() :], prefix[0][:8]
    size = sized[0].get("original_width"), sized[0].get("original_height")
    image = reading.add_image(name, size, task.get("id"), scope, LABEL_STUDIO)
    names = {"key": keys[0], "to_name": to_name}
    for result in (result for result in results if "from_name" in result):
        names |= dict.fromkeys(CONTROLS.keys() & result.get("value", ()), str(result["from_name"]))
    image.extras["label-studio"] = {"data": task["data"], "names": names}
    return image


def _list_choices(value: Record) -> list[str]:
    return [*value.get("choices", ()), *[path[-1] for path in value.get("taxonomy", ())]]


def _read_region(
    result: Record, value: Record, scale: Point, is_submitted: bool, image: Image, reading: Reading
) -> None:
    labels = [name for key in value if key.endswith("labels") for name in value[key]]
    label, *others = labels + _list_choices(value) or [None]
    reading.count_skipped("further labels of a region", len(others))
    id = parse_id(result.get("id"))

    def read_pair(x_key: str, y_key: str) -> Point:
        return parse_number(value[x_key]) * scale[0], parse_number(value[y_key]) * scale[1]

    if "points" in value:
        box = shapes.scale_box(shapes.enclose_points(value["points"]), *scale)
    elif "radiusX" in value:
        radii = read_pair("radiusX", "radiusY")
        box = shapes.enclose_ellipse(read_pair("x", "y"), radii, value.get("rotation"))
    elif "height" in value or "rectanglelabels" in value:
        (x, y), (width, height) = read_pair("x", "y"), read_pair("width", "height")
        box = x, y, x + width, y + height
        box = shapes.enclose_rotated_box(box, value.get("rotation"), pivot=(x, y))
    else:
        parent = parse_id(result.get("parentID"))
        return reading.add_object(image, label, point=read_pair("x", "y"), group=parent, id=id)
    # By submitting an annotation, a person accepts the predictions in it.
    marks = {} if is_submitted else result.get(MODEL_VERSION, {"origin": Origin.PREDICTED})
    details = parse_marks(marks.items()) if marks else {}
    if result.get("origin") == "prediction-changed":
        details["origin"] = Origin.CORRECTED
    reading.add_object(image, label, box, group=id, id=id, **details)
