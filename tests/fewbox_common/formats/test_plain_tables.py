"""Plain tables on the image a.jpg of 200x100."""

import tracemalloc

import PIL.Image
import pytest

from fewbox.cli import build_parser, main
from fewbox_common.annotations import Origin
from fewbox_common.errors import UserError
from fewbox_common.formats.options import ReadOptions
from fewbox_common.ingest.inputs import load_inputs

BOX = ("cat", (20, 10, 60, 50), None)
CLICK = ("dog", None, (150, 75))
CAT = {"default_class": "cat"}

READABLE = {
    "upper-case size": ("Class,X,Y,Width,Height\ncat,20,10,40,40", {}, [BOX]),
    "size on some rows": ("class,x,y,w,h\ncat,20,10,40,40\ndog,150,75,,", {}, [BOX, CLICK]),
    "x0 and x1": ("class,x0,y0,x1,y1\ncat,20,10,60,50", {}, [BOX]),
    "pandas index": (",x,y,class\n0,150.25,75,dog", {}, [("dog", None, (150.25, 75))]),
    "title with an image heading": ("File,run 3\nx,y,class\n150,75,dog", {}, [CLICK]),
    "degrees": ("class,cx,cy,w,h,angle\ncat,40,30,10,20,90", {}, [("cat", (30, 25, 50, 35), None)]),
    "radians": ("class,cx,cy,w,h,angle (rad)\ncat,40,30,40,40,1.570796", {}, [BOX]),
    "box angle": ("class,cx,cy,w,h,box_angle\ncat,40,30,40,40,90", {}, [BOX]),
    "zero angle": ("class,x1,y1,x2,y2,rotation\ncat,20,10,60,50,0", {}, [BOX]),
    "ignored angle": ("class,x,y,w,h,angle\ncat,20,10,40,40,5", {"ignore_columns": "angle"}, [BOX]),
    "type is a shape": ("name,type,x,y\ndog,point,150,75", {}, [CLICK]),
    "line": ("class,shape,x1,y1,x2,y2\ncat,box,20,10,60,50\ncat,line,1,1,9,9", {}, [BOX]),
    "class id and name": ("x,y,class,name\n150,75,16,dog", {}, [CLICK]),
    "class field": ("x,y,class,Pet Kind\n150,75,a,dog", {"class_field": "pet kind"}, [CLICK]),
    "class field of another file": ("x,y,class\n150,75,dog", {"class_field": "kind"}, [CLICK]),
    "absent object": ("x,y,class,visible\n150,75,dog,2\n0,0,dog,0", {}, [CLICK]),
    "empty presence column": ("x,y,class,visible\n150,75,dog,", {}, [CLICK]),
    "class named max": ("class,x,y\nMax,150,75", {}, [("Max", None, (150, 75))]),
    "multi-line note": ('x,y,class,a,note\n150,75,dog,,"big,\nbrown, old"', {}, [CLICK]),
    "pixel size": ("x,y,class\n75,37.5,dog", {"pixel_size": 0.5}, [CLICK]),
    "pixel size of another file": ("x,y,class\n150,75,dog", {"pixel_size": 0.5}, [CLICK]),
    "pixel headings": ("x_px,y_px,class\n150,75,dog", {"units": "percent"}, [CLICK]),
    "normalized headings": ("x_norm,y_norm,class\n.75,.75,dog", {}, [CLICK]),
    "coralnet": ("Name,Row,Column,Label code\na.jpg,75,150,dog", {}, [CLICK]),
    "dotdotgoose": ("survey id,image,class,x,y\n7,a.jpg,dog,150,75", {}, [CLICK]),
    "tensorflow": (
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,200,100,cat,20,10,60,50",
        {},
        [BOX],
    ),
    "openimages": (
        "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf\n"
        "a,xclick,cat,1,0.1,0.3,0.1,0.5,-1",
        {"units": "fractions"},
        [BOX],
    ),
    "regionprops": (
        "label,centroid-0,centroid-1,bbox-0,bbox-1,bbox-2,bbox-3\n1,29.5,39.5,10,20,50,60",
        CAT,
        [BOX],
    ),
    "cellprofiler": (
        "ImageNumber,ObjectNumber,FileName_DNA,Location_Center_X,Location_Center_Y\n"
        "1,1,a.jpg,150,75",
        {"default_class": "dog"},
        [CLICK],
    ),
    "qupath": (
        "Image\tObject type\tName\tClassification\tROI\tCentroid X µm\tCentroid Y µm\n"
        "a.jpg\tCell\t\tdog\tPolygon\t37.5\t18.75",
        {"pixel_size": 0.25},
        [CLICK],
    ),
    "trackmate": (
        "LABEL,ID,POSITION_X,POSITION_Y,FRAME\nLabel,Spot ID,X,Y,Frame\nLabel,Spot ID,X,Y,Frame\n"
        ",,(micron),(micron),\nID1,1,75,37.5,0\nID2,2,5,5,0\nID3,3,9,9,0",
        {"pixel_size": 0.5, "default_class": "dog"},
        [CLICK, ("dog", None, (10, 10)), ("dog", None, (18, 18))],
    ),
    "missing values of R": ("x,y,class,score\n150,75,dog,NA\nNA,NA,NA,NA", {}, [CLICK]),
    "roboflow center": ("x,y,width,height,class,detection_id\n40,30,40,40,cat,f3", {}, [BOX]),
    "two units": ("x (um),y (um),x (px),y (px),class\n15,7.5,150,75,dog", {}, [CLICK]),
    "rejected rows": ("x,y,taxon,keep\n150,75,dog,yes\n5,5,dog,no", {}, [CLICK]),
    "annotators": (
        "x,y,class,user\n150,75,dog,ann\n5,5,dog,bob\n90,9,dog,",
        {},
        [CLICK, ("dog", None, (5, 5)), ("dog", None, (90, 9))],
    ),
}

REFUSED = {
    "angle of a corner box": ("class,x,y,w,h,angle\ncat,20,10,40,40,30", {}, "line 2.*pivot"),
    "angle without a unit": ("class,cx,cy,w,h,angle\ncat,40,30,9,9,1.5", {}, "angle \\(rad\\)"),
    "quadrilateral": ("class,x1,y1,x2,y2,x3,y3\ncat,1,1,9,2,8,9", {}, "x3"),
    "3D regionprops": ("label,centroid-0,centroid-1,centroid-2\n1,2,3,4", CAT, "centroid-2"),
    "misspelled class field": (
        "x,y,type,kind\n1,1,point,b",
        {"class_field": "kidn"},
        "no column kidn",
    ),
    "two class columns": ("x,y,name,type\n1,1,cat,adult", {}, "type, name.*--class-field"),
    "unknown class column": ("x,y,pet\n1,1,cat", {}, "--class-field with one of pet"),
    "object numbers": ("label,x,y\n1,5,5\n2,6,6\n3,7,7", {}, "--class NAME.*label"),
    "unknown coordinates": ("image,class,u,v\na,,,\na,cat,15,25", {}, "u, v are not understood"),
    "biigle": ('filename,label_name,points\na.jpg,cat,"[15,25]"', {}, "points are not"),
    "coordinates in one cell": ("image,class,where\na,cat,15 25 30 40", {}, "where are not"),
    "invalid one-hot cell": ("image,cat,dog\na,1,0\na,?,1", {}, "line 3: cat is '\\?'"),
    "invalid presence": ("image,class,present\na,cat,maybe", {}, "line 2: present is 'maybe'"),
    "open quote": ('x,y,class,note\n1,1,cat,"big\n2,2,cat,', {}, "line 2.*quote left open"),
    "ditto marks": ('x,y,class,note\n1,1,cat,"\n2,2,cat,"', {}, "line 2.*quote left open"),
    "fractions over 1": ("class,x1,y1,x2,y2\ncat,.7,.6,1.03,.9", {}, "--units fractions"),
    "thousands dot": ("x;y;class\n1.234;50;cat", {}, "1.234.*--decimal"),
    "sentinel click": ("x,y,class\n-1,-1,cat", {}, "outside the image"),
    "class id as a float": ("x,y,class\n5,5,1\n9,9,1.0", {}, "--rename"),
    "video frames": ("frame,x,y,class\n0,5,5,cat\n1,6,6,cat", {}, "frame has several values"),
    "box or image size": ("x,y,w,h,class\n1,1,50,50,cat\n9,9,50,50,cat", {}, "box_width"),
}


@pytest.mark.parametrize("case", READABLE)
def test_table_is_read(case, write_file, read_objects):
    content, options, expected = READABLE[case]
    assert read_objects(write_file("a.csv", content), **options) == expected


@pytest.mark.parametrize("case", REFUSED)
def test_table_is_refused(case, write_file, load_files):
    content, options, message = REFUSED[case]
    with pytest.raises(UserError, match=message):
        load_files(write_file("a.csv", content), **options)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("image,class,present\na,cat,1\na,dog,0\na,owl,no", ["cat"]),
        ("image,species,count\na,cat,3\na,dog,0", ["cat"]),
        ("ImageID,LabelName,Confidence\na,cat,1\na,dog,0\na,owl,0.8", ["cat"]),
        ("id,image,plane,crowd,ship\n1,a,1,1,-1", ["plane", "crowd"]),
        ("image,cat,dog\n-,-,-\na,1.00E+00,0.00E+00", ["cat"]),
        ("image,species,status\na,cat,present\na,dog,absent", ["cat"]),
        ("image,scientificName,count\na,Felis catus,1", ["Felis catus"]),
        ("image,class,condition_score\na,cat,3", ["cat"]),
        ("image,class,verified\na,,1", []),
        ('image,labels\na,"cat, dog"', ["cat", "dog"]),
    ],
)
def test_only_present_tags_are_read(content, expected, write_file, load_files):
    (image,) = load_files(write_file("t.csv", content)).annotations.images
    assert image.tags == expected


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("confidence", ["0.4", "1.0"], [Origin.PREDICTED, Origin.PREDICTED]),
        ("confidence", ["high", "low"], [Origin.ANNOTATED, Origin.ANNOTATED]),
        ("yolo_conf", ["87", ""], [Origin.PREDICTED, Origin.ANNOTATED]),
        ("score", ["1", "1.0"], [Origin.ANNOTATED, Origin.ANNOTATED]),
        ("Confidence (%)", ["87%", "100%"], [Origin.PREDICTED, Origin.PREDICTED]),
        ("score_v2", ["1", "0.4"], [Origin.PREDICTED, Origin.PREDICTED]),
        ("lesion_score", ["3", "1"], [Origin.ANNOTATED, Origin.ANNOTATED]),
        ("is_prediction", ["True", "False"], [Origin.PREDICTED, Origin.ANNOTATED]),
        ("source", ["model", "manual"], [Origin.PREDICTED, Origin.ANNOTATED]),
    ],
)
def test_predictions_are_not_ground_truth(heading, cells, expected, write_file, load_files):
    content = "class,x1,y1,x2,y2,{}\ncat,1,1,9,9,{}\ncat,50,50,70,70,{}".format(heading, *cells)
    (image,) = load_files(write_file("a.csv", content)).annotations.images
    assert [item.origin for item in image.objects] == expected


def test_unused_columns_are_named(write_file, load_files):
    path = write_file("a.csv", "x,y,class,occluded,empty,note\n5,5,cat,1,,old")
    assert load_files(path).notes == ["tables with unused columns (occluded): 1"]


@pytest.mark.parametrize(
    ("row", "decimal", "expected"),
    [
        ("1.234;50", "comma", (1234, 50)),
        ("1.234;50", "point", (1.234, 50)),
        ("1.234;50,5", None, (1234, 50.5)),
        ("1.234;50.25", None, (1.234, 50.25)),
        ("1,234.5;1 050", None, (1234.5, 1050)),
    ],
)
def test_decimal_marks(row, decimal, expected, write_file):
    path = write_file("a.csv", f"x;y;class\n{row};cat")
    (image,) = load_inputs([path], None, ReadOptions(decimal=decimal)).annotations.images
    assert image.objects[0].point == expected


def test_an_empty_row_does_not_turn_box_sizes_into_image_sizes(write_file):
    path = write_file("t.csv", "image,class,x,y,width,height\na,cat,5,4,30,20\nb,,,,,")
    assert load_inputs([path], None).annotations.images[0].objects[0].box == (5, 4, 35, 24)


def test_later_planes_of_a_stack_are_refused(write_file, write_image, load_files):
    write_image("s.tif", save_all=True, append_images=[PIL.Image.new("L", (200, 100))])
    load_files(write_file("t.csv", "image,slice,x,y,class\ns.tif,1,5,5,cat"))
    with pytest.raises(UserError, match="stack"):
        load_files(write_file("t.csv", "image,slice,x,y,class\ns.tif,2,5,5,cat"))


def test_byte_order_mark_overrides_the_encoding(write_file, load_files):
    path = write_file("a.csv", "\ufeffx,y,class\n5,5,Käfer")
    assert [*load_files(path, encoding="cp1252").annotations.classes] == ["Käfer"]


def test_memory_is_independent_of_the_header_width(write_file):
    header = ",".join(["image,x,y,class", *(f"c{index}" for index in range(5000))])
    path = write_file("t.csv", header + "\na.jpg,200,1,cat" * 2000)
    tracemalloc.start()
    try:
        load_inputs([path], None)
        assert tracemalloc.get_traced_memory()[1] < 20e6  # padded rows would take 80 MB
    finally:
        tracemalloc.stop()


def test_repeated_options_are_refused(capsys):
    parser = build_parser()
    for directory in ("first", "second"):
        parser.parse_args(["check", "t.csv", "--images", directory])
    with pytest.raises(SystemExit):
        parser.parse_args(["check", "t.csv", "--images", "first", "--images", "second"])
    assert "--images: given twice (first and second)" in capsys.readouterr().err
    assert main(["check", "t.csv", "--rename", "a=b", "--rename", "a=c"]) == 2
    assert "two new names" in capsys.readouterr().err
