"""Write one annotated dataset in each export format.

A sample is (split, stem, RGB image, objects), and an object is (class, pixel polygon [x1, y1, x2, y2, ...]).
"""

import json

from PIL import Image

CLASSES = ["Fire", "smoke"]


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str | dict):
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    else:
        Image.fromarray(content).save(path)
    return path


def get_box(polygon):
    return min(polygon[::2]), min(polygon[1::2]), max(polygon[::2]), max(polygon[1::2])


def write_yolo(directory, samples, polygons=False):
    config = f"train: C:\\Users\\a\\train\\images\nval: ../valid/images\nnames: {CLASSES}\n"
    write_file(directory / "data.yaml", config)
    for split, stem, image, objects in samples:
        write_file(directory / split / f"images/{stem}.jpg", image)
        lines = []
        for name, polygon in objects:
            left, top, right, bottom = get_box(polygon)
            values = (
                polygon if polygons else [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
            )
            fractions = [f"{value / image.shape[1 - index % 2]:.6f}" for index, value in enumerate(values)]
            lines.append(" ".join([str(CLASSES.index(name)), *fractions]))
        if lines:
            write_file(directory / split / f"labels/{stem}.txt", "\n".join(lines))
    return directory


def write_coco(directory, samples, polygons=False):
    categories = [{"id": 0, "name": "project", "supercategory": "none"}]
    categories += [
        {"id": key, "name": name, "supercategory": "project"} for key, name in enumerate(CLASSES, 1)
    ]
    contents = {}
    for key, (split, stem, image, objects) in enumerate(samples):
        write_file(directory / split / f"{stem}.jpg", image)
        content = contents.setdefault(split, {"categories": categories, "images": [], "annotations": []})
        height, width = image.shape[:2]
        content["images"].append({"id": key, "file_name": f"{stem}.jpg", "width": width, "height": height})
        for name, polygon in reversed(objects):
            left, top, right, bottom = get_box(polygon)
            item = {"image_id": key, "category_id": CLASSES.index(name) + 1, "iscrowd": 0}
            item |= {"bbox": [left, top, right - left, bottom - top], "segmentation": [polygon] * polygons}
            content["annotations"].append(item)
    for split, content in contents.items():
        write_file(directory / split / "_annotations.coco.json", content)
    return directory


def write_voc(directory, samples):
    for split, stem, image, objects in samples:
        write_file(directory / f"JPEGImages/{stem}.jpg", image)
        box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
        body = f"<size><width>{image.shape[1]}</width><height>{len(image)}</height></size>"
        for name, polygon in objects:
            body += f"<object><name>{name}</name>{box.format(*get_box(polygon))}</object>"
        write_file(
            directory / f"Annotations/{stem}.xml",
            f"<annotation><filename>old.jpg</filename>{body}</annotation>",
        )
        stems = [sample[1] for sample in samples if sample[0] == split]
        write_file(directory / f"ImageSets/Main/{split}.txt", "\n".join(stems))
    return directory


def write_labelme(directory, samples, polygons=False):
    for split, stem, image, objects in samples:
        write_file(directory / split / f"{stem}.jpg", image)
        shapes = []
        for name, polygon in objects:
            values = polygon if polygons else get_box(polygon)
            points = list(zip(values[::2], values[1::2], strict=True))[::-1]
            shapes.append(
                {"label": name, "points": points, "shape_type": "polygon" if polygons else "rectangle"}
            )
        content = {"shapes": shapes, "imagePath": f"..\\old\\{stem}.jpg"}
        if shapes:
            size = {"imageWidth": image.shape[1], "imageHeight": len(image)}
            write_file(directory / split / f"{stem}.json", content | size)
    return directory
