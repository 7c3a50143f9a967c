"""Detecting each file's format from its content, and calling that format's reader."""

import codecs
from pathlib import Path
from typing import Any

from fewbox_common.diagnostics import Diagnostics, Problem
from fewbox_common.formats import coco, cvat, imagej, label_studio, labelme, napari, via, voc, yolo
from fewbox_common.formats.options import ReadOptions
from fewbox_common.formats.parsing import parse_json, parse_xml
from fewbox_common.formats.plain_csv import has_coordinates, has_image_column, read_table
from fewbox_common.formats.reading import Reading
from fewbox_common.formats.sources import SUFFIXES, open_sources
from fewbox_common.formats.table import Table, find_table, parse_table
from fewbox_common.formats.table_tags import NoAnnotationsError
from fewbox_common.formats.units import convert_fractions
from fewbox_common.formats.workbook import read_sheets
from fewbox_common.images.directory import ImageDirectory

# Each module has `matches_format(data)` and `read(data, reading)`. The first match reads the file.
JSON_FORMATS = {"coco": coco, "labelme": labelme, "via": via, "label-studio": label_studio}
XML_FORMATS = {"cvat": cvat, "voc": voc, "imagej": imagej}
# Each module has `matches_table(table)` and `read_table(table, reading)`.
TABLE_FORMATS = {"via": via, "label-studio": label_studio, "napari": napari, "imagej": imagej}
UNKNOWN_FORMAT = (
    "no annotations found. fewbox reads COCO data sets, CVAT, Label Studio, LabelMe, VIA 1 and 2, "
    "Pascal VOC, YOLO, ImageJ, napari, and tables with a header row such as image,x,y,class."
)


def read_input(
    path: Path, directory: ImageDirectory | None, options: ReadOptions, diagnostics: Diagnostics
) -> list[Reading]:
    """Read a file, or every annotation file in a directory or a zip."""
    readings = []
    initial_problem_count = diagnostics.problem_count
    top = Reading(path, options, diagnostics, format="yolo")
    if directory:
        directory.report_skipped(diagnostics)
    with top.enter_location(""):
        for source in [yolo.open_config(top)] if yolo.is_config(path) else open_sources(path):
            for note in source.notes:
                diagnostics.add_note("skipped files", note)
            for file in source.paths:
                scope = source.get_scope(file)
                reading = Reading(file, options, diagnostics, directory, scope, source=source)
                with reading.enter_location(""):
                    _read_file(reading, is_explicit=file == path)
                readings += [reading] if reading.format else []
    if not readings and diagnostics.problem_count == initial_problem_count:
        top.report_problem(Problem.FILE, "", UNKNOWN_FORMAT)
    return readings


def _read_file(reading: Reading, is_explicit: bool) -> None:
    """Read one file. One of an unknown format is skipped, unless the user named it."""
    suffix = reading.path.suffix.lower()
    if is_explicit or suffix in SUFFIXES:
        data = reading.source.read(reading.path)
        start = data[:200].removeprefix(codecs.BOM_UTF8).lstrip()
        first = b"" if suffix in (".csv", ".tsv") else start[:1]
        if not is_explicit and yolo.is_metadata(reading, data):
            return
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            _read_workbook(data, reading)
        elif suffix == ".json" or (is_explicit and first in (b"{", b"[")):
            _read_document(JSON_FORMATS, parse_json(data), reading)
        elif suffix == ".xml" or first == b"<":
            _read_document(XML_FORMATS, parse_xml(data), reading)
        else:
            _read_text(reading.options.decode_text(data), reading)
    if not (reading.format or is_explicit):
        note = f"{reading.path} was skipped: it holds no known annotations."
        reading.diagnostics.add_note("skipped files", note)


def _read_text(text: str, reading: Reading) -> None:
    is_txt = reading.path.suffix.lower() == ".txt"
    if is_txt and reading.path.parent.parent.name == "ImageSets":
        voc.read_image_set(text, reading)
    elif is_txt and yolo.matches_format(text):
        yolo.read(text, reading)
    # A title row such as "File,run 3" has an image column, so coordinates are looked for first.
    elif table := parse_table(text, _has_geometry, has_image_column):
        _read_table(table, reading)
    elif is_txt and yolo.is_malformed(text, reading):
        yolo.read(text, reading)


def _read_document(formats: dict[str, Any], data: Any, reading: Reading) -> None:
    if name := next((name for name in formats if formats[name].matches_format(data)), None):
        reading.format = name
        formats[name].read(data, reading)
        if name in ("coco", "voc"):
            convert_fractions(reading)


def _has_geometry(table: Table) -> bool:
    return has_coordinates(table) or any(f.matches_table(table) for f in TABLE_FORMATS.values())


def _read_table(table: Table, reading: Reading) -> None:
    name = next((name for name in TABLE_FORMATS if TABLE_FORMATS[name].matches_table(table)), "")
    reading.format = name or "csv"
    (TABLE_FORMATS[name].read_table if name else read_table)(table, reading)


def _read_workbook(data: bytes, reading: Reading) -> None:
    tables = {}
    for name, rows in read_sheets(data, reading):
        if table := find_table(rows, _has_geometry) or find_table(rows, has_image_column):
            tables[name] = table
        elif rows:
            reading.count_skipped(f"sheets with no known annotations ({name})")
    for name, table in tables.items():
        table.position_prefix = f"sheet {name}, row "
        table.image_name = name if len(tables) > 1 else ""
        previous_format = reading.format
        try:
            _read_table(table, reading)
        except ValueError as error:
            is_only_input = len(tables) == len(reading.source.paths) == 1
            if is_only_input or not isinstance(error, NoAnnotationsError):
                raise type(error)(f"sheet {name}: {error}") from error
            reading.format = previous_format
            reading.add_note("skipped files", f"the sheet {name} was skipped: {error}")
