"""Small files in each format, about a.jpg of 200x100, with the objects that they hold."""

BOX = ("cat", (20, 10, 60, 50), None)
CLICK = ("dog", None, (150, 75))
CLICKED_BOX = ("cat", (20, 10, 60, 50), (30, 20))


def coco(*records, name="a.jpg", size=(200, 100), classes=((0, "cat"), (7, "dog"))):
    return {
        "images": [{"id": 0, "file_name": name, "width": size[0], "height": size[1]}],
        "categories": [{"id": id, "name": label} for id, label in classes],
        "annotations": [
            {"id": id, "image_id": 0, "category_id": 0, **record}
            for id, record in enumerate(records, 1)
        ],
    }


def cvat(shapes):
    image = f'<image id="0" name="a.jpg" width="200" height="100">{shapes}</image>'
    return f"<annotations>{image}</annotations>"


def labelme(*shapes, name="a.jpg"):
    keys = ("label", "shape_type", "points")
    return {"imagePath": name, "shapes": [dict(zip(keys, s, strict=True)) for s in shapes]}


def voc(database="Unknown"):
    corners = "<xmin>20</xmin><xmax>60</xmax><ymin>10</ymin><ymax>50</ymax>"
    return (
        f"<annotation><filename>a.jpg</filename><source><database>{database}</database></source>"
        f"<object><name>cat</name><part><name>paw</name></part><bndbox>{corners}</bndbox></object>"
        "</annotation>"
    )


def task(*annotations, url="/data/upload/3/0a1b2c3d-a.jpg"):
    done = [
        {"result": [{"from_name": "marks", "to_name": "img", "value": v, **SIZE} for v in values]}
        for values in annotations
    ]
    return {"id": 9, "data": {"photo": url}, "annotations": done}


def via(*regions):
    shapes = [{"shape_attributes": s, "region_attributes": {"animal": n}} for n, s in regions]
    return {"a.jpg123": {"filename": "a.jpg", "regions": shapes, "file_attributes": {}}}


SIZE = {"original_width": 200, "original_height": 100}
RECTANGLE = {"x": 10, "y": 10, "width": 20, "height": 40, "rectanglelabels": ["cat"]}
KEYPOINT = {"x": 75, "y": 75, "width": 0.3, "keypointlabels": ["dog"]}
CVAT_BOX = '<box label="cat" xtl="20" ytl="10" xbr="60" ybr="50" group_id="1"/>'
BBOX = {"bbox": [20, 10, 40, 40]}
DOT = {"category_id": 7, "point": [150, 75]}

# case name -> file name, content, objects
SAMPLES = {
    "coco": ("x.json", coco(BBOX, DOT), [BOX, CLICK]),
    "coco keypoint": (
        "x.json",
        coco({"category_id": 7, "bbox": [150, 75, 0, 0], "keypoints": [150, 75, 2]}),
        [CLICK],
    ),
    "coco polygon": ("x.json", coco({"segmentation": [[20, 10, 60, 30, 40, 50]]}), [BOX]),
    "group r-cnn": ("x.json", coco(BBOX | {"point": [30, 20, 30, 20]}), [CLICKED_BOX]),
    "point detr": ("x.json", coco(BBOX | {"points": [[30, 20], [40, 40]]}), [CLICKED_BOX]),
    "p2bnet": (
        "x.json",
        coco({"bbox": [0, 0, 62, 52], "true_bbox": BBOX["bbox"], "point": [30, 20]}),
        [CLICKED_BOX],
    ),
    "cvat": (
        "x.xml",
        cvat(f'{CVAT_BOX}<points label="dog" points="150,75;5,6"/>'),
        [BOX, CLICK, ("dog", None, (5, 6))],
    ),
    "cvat landmarks": (
        "x.xml",
        cvat(f'<points label="cat" points="30,20;40,40" group_id="1"/>{CVAT_BOX}'),
        [CLICKED_BOX],
    ),
    "cvat rotated": (
        "x.xml",
        cvat(
            '<box label="cat" xtl="20" ytl="20" xbr="60" ybr="40" rotation="90"/>'
            '<ellipse label="cat" cx="140" cy="30" rx="20" ry="10" rotation="90"/>'
        ),
        [("cat", (30, 10, 50, 50), None), ("cat", (130, 10, 150, 50), None)],
    ),
    "label studio": ("x.json", [task([RECTANGLE, KEYPOINT], [RECTANGLE])], [BOX, CLICK]),
    "label studio rotated": (
        "x.json",
        [task([RECTANGLE | {"x": 30, "rotation": 90}], url="/data/local-files/?d=set%201/a.jpg")],
        [BOX],
    ),
    "label studio min": (
        "x.json",
        [
            {"id": 1, "image": "a.jpg", "annotator": n, "b": [RECTANGLE | SIZE], "k": [KEYPOINT]}
            for n in (1, 2)
        ],
        [BOX, CLICK],
    ),
    "labelme": (
        "a.json",
        labelme(("cat", "rectangle", [[60, 50], [20, 10]]), ("dog", "Point", [[150, 75]])),
        [BOX, CLICK],
    ),
    "labelme circle": ("a.json", labelme(("cat", "circle", [[40, 30], [52, 46]])), [BOX]),
    "via": (
        "x.json",
        via(
            ("cat", {"name": "circle", "cx": 40, "cy": 30, "r": 20}),
            ({"dog": True}, {"name": "point", "cx": 150, "cy": 75}),
        ),
        [BOX, CLICK],
    ),
    "via csv": (
        "x.csv",
        "#filename,file_attributes,region_shape_attributes,region_attributes\n"
        'a.jpg,{},"{""name"":""point"",""cx"":150,""cy"":75}","{""name"":""dog""}"\n',
        [CLICK],
    ),
    "voc": ("a.xml", voc(), [BOX]),
    "voc official": ("a.xml", voc("The VOC2007 Database"), [("cat", (19, 9, 60, 50), None)]),
    "yolo": ("a.txt", "3 0.2 0.3 0.2 0.4\n", [("3", *BOX[1:])]),
    "imagej": ("a.csv", " ,Area,X,Y,Counter\n1,0,150,75,2\n", [("2", *CLICK[1:])]),
    "cell counter": (
        "x.xml",
        "<CellCounter_Marker_File><Image_Properties><Image_Filename>a.jpg</Image_Filename>"
        "<X_Calibration>0.5</X_Calibration></Image_Properties><Marker_Data><Marker_Type><Type>1"
        "</Type><Name>dog</Name><Marker><MarkerX>150</MarkerX><MarkerY>75</MarkerY></Marker>"
        "</Marker_Type></Marker_Data></CellCounter_Marker_File>",
        [CLICK],
    ),
    "napari": ("a_points.csv", "index,axis-0,axis-1,label\n0.0,74.5,149.5,dog\n", [CLICK]),
    "napari shapes": (
        "a.csv",
        "index,shape-type,vertex-index,axis-0,axis-1,class\n0,rectangle,0,9.5,19.5,cat\n"
        "0,rectangle,1,9.5,59.5,cat\n0,rectangle,2,49.5,59.5,cat\n0,rectangle,3,49.5,19.5,cat\n",
        [BOX],
    ),
    "csv": (
        "x.csv",
        "image,class,xmin,ymin,xmax,ymax,x,y\na.jpg,cat,20,10,60,50,,\na.jpg,dog,,,,,150,75\n",
        [BOX, CLICK],
    ),
    "csv spreadsheet": (
        "x.csv",
        "\ufeffCounts, March;;\r\n\r\nLabel;Y (px);X (px);File Name\r\n;;;\r\n"
        "dog;75,25;150,5;a.jpg\r\nTotal;75,25;150,5;\r\n",
        [("dog", None, (150.5, 75.25))],
    ),
    "csv units row": ("x.csv", "image,x,y,class\n-,[%],[%],-\na.jpg,75,75,dog\n", [CLICK]),
    "csv corner and size": ("x.csv", "image,x,y,w,h,class\na.jpg,20,10,40,40,cat\n", [BOX]),
    "csv centre and size": ("x.tsv", "image\tcx\tcy\tw\th\tclass\na\t40\t30\t40\t40\tcat\n", [BOX]),
    "csv image size": ("x.csv", "image,x,y,width,height,class\na,150,75,200,100,dog\n", [CLICK]),
}
