"""Read annotated datasets as tools export them: YOLO, COCO, Pascal VOC, LabelMe and Roboflow."""

from fire.datasets.annotations.reader import BACKGROUND_LABEL, read_box_dataset

__all__ = ["BACKGROUND_LABEL", "read_box_dataset"]
