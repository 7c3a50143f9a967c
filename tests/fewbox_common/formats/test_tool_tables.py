"""The tables of ImageJ, napari and VIA, on the image a.jpg of 200x100."""

import pytest

from fewbox_common.annotations import Origin
from fewbox_common.errors import UserError

BOX = ("cell", (20, 10, 60, 50), None)
CLICK = ("cell", None, (150, 75))
ROI_LIST = " ,Index,Name,Type,Group,X,Y,Width,Height,Points,Color,Fill,LWidth,Pos,C,Z,T\n"
ROI_STYLE = "yellow,none,0,0,0,0,0\n"

TABLES = {
    "bounding rectangle": (
        " ,Area,X,Y,BX,BY,Width,Height,Angle\n1,0,150,75,150,75,1,1,0\n2,9,40.3,30,20,10,40,40,33",
        [CLICK, BOX],
    ),
    "titles and summary": (
        " ,Label,Area,X,Y\n1,a.jpg:0075-0150,0,150,75\n2,Mean,0,150,75\n3,Max,0,150,75",
        [CLICK],
    ),
    "title without a suffix": (" ,Label,Area,X,Y\n1,a:0075-0150,0,150,75", [CLICK]),
    "roi list": (
        f"{ROI_LIST}1,0,0030-0040,Oval,none,20,10,40,40,90,{ROI_STYLE}"
        f"2,1,0075-0150,Point,none,150,75,0,0,1,{ROI_STYLE}"
        f"3,2,long one,Straight Line,none,1,1,8,8,2,{ROI_STYLE}",
        [BOX, CLICK],
    ),
    "morpholibj": (
        "Label,Centroid.X,Centroid.Y,Box.X.Min,Box.X.Max,Box.Y.Min,Box.Y.Max\n1,40.2,30,20,60,10,50",
        [BOX],
    ),
    "cell counter": (
        " ,Type,Slice,X,Y,Value,Z-pos,T-pos,X(micron),Y(micron)\n1,cell,1,150,75,9,1,1,15,7.5",
        [CLICK],
    ),
    "napari points": ("index,axis-0,axis-1\n0,74.5,149.5", [CLICK]),
    "napari shapes": (
        "index,shape-type,vertex-index,axis-0,axis-1\n0,ellipse,0,9.5,19.5\n0,ellipse,1,9.5,59.5\n"
        "0,ellipse,2,49.5,59.5\n0,ellipse,3,49.5,19.5\n1,line,0,1,1\n1,line,1,9,9",
        [BOX],
    ),
}


@pytest.mark.parametrize("case", TABLES)
def test_table_is_read(case, write_file, read_objects):
    content, expected = TABLES[case]
    assert read_objects(write_file("a.csv", content), default_class="cell") == expected


def test_multi_point_roi_is_refused(write_file, load_files):
    path = write_file("a.csv", f"{ROI_LIST}1,0,0030-0040,Point,none,20,10,40,40,3,{ROI_STYLE}")
    with pytest.raises(UserError, match="bounds of points"):
        load_files(path, default_class="cell")


@pytest.mark.parametrize("pixel_size", [None, 0.25])
@pytest.mark.parametrize(
    ("calibration", "click_y", "box_y"),
    [
        ("yorigin=20", 13.75, -2.5),
        ("yorigin=20\ninverty=true", -13.75, 2.5),
        ("inverty=true", 6, 22.25),
    ],
)
def test_whole_calibration_is_used(
    calibration, click_y, box_y, pixel_size, write_file, write_image, read_objects
):
    description = f"ImageJ=1.54f\nunit=micron\nxorigin=10\n{calibration}\n"
    write_image("b.tif", description=description, resolution=4)
    rows = f"1,35,{click_y},35,{click_y},0.25,0.25\n2,0,0,2.5,{box_y},10,10"
    path = write_file("b.csv", f" ,X,Y,BX,BY,Width,Height\n{rows}")
    assert read_objects(path, default_class="cell", pixel_size=pixel_size) == [CLICK, BOX]


def create_via_file(*attributes):
    shape = {"name": "rect", "x": 20, "y": 10, "width": 40, "height": 40}
    regions = [
        {"shape_attributes": shape | {"x": 20 + 50 * index}, "region_attributes": values}
        for index, values in enumerate(attributes)
    ]
    return {"a.jpg1": {"filename": "a.jpg", "regions": regions}}


def test_via_attributes_are_read_as_columns(write_file, load_files):
    content = create_via_file(
        {"pet": "cat", "confidence": 0.4}, {"pet": "dog", "difficult": "yes"}, {"deleted": "1"}
    )
    (image,) = load_files(write_file("v.json", content)).annotations.images
    assert [(item.label, item.origin, item.crowd) for item in image.objects] == [
        ("cat", Origin.PREDICTED, False),
        ("dog", Origin.ANNOTATED, True),
    ]


def test_via_class_field(write_file, load_files):
    path = write_file("v.json", create_via_file({"pet": "cat", "age": "old"}))
    for class_field in (None, "pte"):
        with pytest.raises(UserError, match=r"--class-field.*age, pet"):
            load_files(path, class_field=class_field)
    inputs = load_files(path, class_field="pet")
    assert [*inputs.annotations.classes] == ["cat"]
    assert inputs.notes == ["tables with unused columns (age): 1"]
