import zipfile

import openpyxl
import pytest

from fewbox_common.errors import UserError
from fewbox_common.formats import workbook

HEADER = ["image", "x", "y", "class"]


@pytest.fixture
def write_workbook(tmp_path):
    def write(name, hidden=(), merged=(), **sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            sheet.sheet_state = "hidden" if title in hidden else "visible"
            for row in rows:
                sheet.append(row)
            for cell_range in merged:
                sheet.merge_cells(cell_range)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        book.save(tmp_path / name)
        return tmp_path / name

    return write


def test_every_sheet_is_read_or_named(write_workbook, load_files):
    path = write_workbook(
        "t.xlsx",
        hidden=["old"],
        first=[["Survey"], [], HEADER, ["a.jpg", 1.234, "50,5", 3]],
        second=[HEADER, ["a.jpg", 150, 75, "dog"]],
        old=[HEADER, ["a.jpg", 9, 9, "dog"]],
        budget=[["item", "cost"], ["lens", 300]],
        sites=[["image", "camera"], ["a.jpg", "north"]],
    )
    inputs = load_files(path)
    objects = [(item.label, item.point) for _, item in inputs.annotations.iter_objects()]
    assert objects == [("3", (1.234, 50.5)), ("dog", (150, 75))]
    assert "the sheet sites was skipped: the columns camera" in inputs.notes.pop()
    assert inputs.notes == [
        "hidden sheets (old) skipped: 1",
        "sheets with no known annotations (budget) skipped: 1",
    ]


def test_sheets_without_an_image_column_name_their_images(write_workbook, write_image, load_files):
    write_image("b.jpg")
    rows = [HEADER[1:], [5, 5, "dog"]]
    images = load_files(write_workbook("t.xlsx", a=rows, b=rows)).annotations.images
    assert [image.path.name for image in images] == ["a.jpg", "b.jpg"]


def test_merged_cells_apply_to_each_of_their_rows(write_workbook, read_objects):
    body = [["a.jpg", 5, 5, "cat"], [None, 9, 9, "dog"], [None, 150, 75, None]]
    rows = [[], [None, "Survey"], *([None, *row] for row in (HEADER, *body))]
    path = write_workbook("t.xlsx", merged=["B2:E2", "B4:B6", "E5:E6"], clicks=rows)
    expected = [("cat", None, (5, 5)), ("dog", None, (9, 9)), ("dog", None, (150, 75))]
    assert read_objects(path) == expected


def test_merged_rows_of_an_ods_file_are_refused(tmp_path, load_files):
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("content.xml", '<table:table-cell table:number-rows-spanned="2"/>')
    with pytest.raises(UserError, match="merged over rows"):
        load_files(tmp_path / "t.ods")


def test_problem_names_the_sheet_and_row(write_workbook, load_files):
    path = write_workbook("t.xlsx", clicks=[[], [], HEADER, ["a.jpg", "#REF!", "#REF!", "dog"]])
    with pytest.raises(UserError, match="sheet clicks, row 4: '#REF!' is not a number"):
        load_files(path)


def test_other_workbooks_in_a_directory_are_skipped(write_workbook, write_file, load_files):
    path = write_workbook("set/budget.xlsx", budget=[["item", "cost"], ["lens", 300]])
    with zipfile.ZipFile(path.with_name("other.xlsx"), "w") as archive:
        archive.writestr("readme.txt", "no workbook")
    write_file("set/a.csv", "x,y,class\n5,5,dog")
    inputs = load_files(path.parent)
    assert [*inputs.annotations.classes] == ["dog"]
    assert any("no known annotations" in note for note in inputs.notes)


def test_limits(write_workbook, load_files, monkeypatch):
    path = write_workbook("t.xlsx", clicks=[HEADER, {"XFD": "far"}, *[[]] * 9999, {"A": "far"}])
    with pytest.raises(UserError, match="Cell limit"):
        load_files(path)
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(UserError, match="unpacks to over"):
        load_files(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UserError, match="unreadable"):
        load_files(path)
