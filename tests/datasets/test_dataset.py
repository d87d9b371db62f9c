"""Dataset directory layouts and manifests."""

import sys

import pytest

from fire.datasets.dataset import read_labelled_dataset, read_mask_dataset
from fire.utils.errors import InputError

FILES = ["café/b, 火.JPG", "fire/a.jpg", "fire/c.png"]
IGNORED_FILES = [
    ".DS_Store",
    "fire/Thumbs.db",
    "fire/._a.jpg",
    "fire/notes.txt",
    "__MACOSX/fire/a.jpg",
    ".git/a.jpg",
]
MANIFEST = (
    "file,label,group,split\n"
    "fire/a.jpg,fire,01,train\n"
    "fire/c.png,fire,1,train\n"
    '"café/b, 火.JPG",café,NA,test\n'
)


@pytest.fixture
def make_directory(tmp_path):
    def create_files(files, manifest=None):
        for name in files:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        if manifest:
            (tmp_path / "Manifest.csv").write_bytes(manifest.encode())
        return tmp_path

    return create_files


def get_rows(dataset):
    return dataset.manifest.to_numpy().tolist()


def test_class_directories_ignore_hidden_and_unsupported_files(make_directory, caplog):
    dataset = read_labelled_dataset(make_directory([*FILES, *IGNORED_FILES, "cover.jpg"]))
    assert get_rows(dataset) == [[file, file.partition("/")[0], "", ""] for file in FILES]
    assert "cover.jpg" in caplog.text


def test_split_directories_set_split_and_use_canonical_labels(make_directory):
    files = ["Test/Fire/c.jpg", "train/fire/a.jpg", "train/fire/day/b.jpg", "valid/lamp/d.jpg"]
    manifest = read_labelled_dataset(make_directory([*files, "Test/unlabelled.jpg"])).manifest
    assert manifest["file"].tolist() == files
    assert manifest["label"].tolist() == ["fire", "fire", "fire", "lamp"]
    assert manifest["split"].tolist() == ["test", "train", "train", "val"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_non_utf8_filename_is_rejected(make_directory):
    with pytest.raises(InputError, match="not UTF-8"):
        read_labelled_dataset(make_directory(["fire/caf\udce9.jpg"]))


def test_class_named_train_is_not_a_split(make_directory):
    dataset = read_labelled_dataset(make_directory(["car/a.jpg", "train/b.jpg"]))
    assert get_rows(dataset)[1] == ["train/b.jpg", "train", "", ""]


def test_symlinks_are_followed_without_cycles(make_directory):
    directory = make_directory(["set/fire/a.jpg", "elsewhere/b.jpg"])
    (directory / "set/lamp").symlink_to(directory / "elsewhere")
    (directory / "elsewhere/back").symlink_to(directory / "set")
    (directory / "set/fire/up").symlink_to(directory)
    assert read_labelled_dataset(directory / "set").manifest["file"].tolist() == ["fire/a.jpg", "lamp/b.jpg"]


EQUIVALENT_MANIFESTS = {
    "clean": MANIFEST,
    "Excel": "\ufeff" + MANIFEST.replace("\n", "\r\n") + ",,,\r\n",
    "semicolons": MANIFEST.replace(",", ";").replace("; ", ", "),
    "Windows paths": MANIFEST.replace("/", "\\").replace("a.jpg", "A.JPG"),
    "macOS accents": MANIFEST.replace("é", "e\u0301"),
    "header case": MANIFEST.replace("file,label,group,split", "File,Label,Group ,SPLIT").replace(
        "test", "Test"
    ),
    "label case": MANIFEST.replace("fire,01", "Fire,01"),
    "duplicate row": MANIFEST + "./fire/a.jpg,fire,01,train\n",
}


@pytest.mark.parametrize("manifest", EQUIVALENT_MANIFESTS.values(), ids=EQUIVALENT_MANIFESTS)
def test_manifest_variants_are_equivalent(make_directory, manifest):
    assert get_rows(read_labelled_dataset(make_directory(FILES, manifest))) == [
        [FILES[0], "café", "NA", "test"],
        [FILES[1], "fire", "01", "train"],
        [FILES[2], "fire", "1", "train"],
    ]


def test_misspelled_group_column_logs_warning(make_directory, caplog):
    read_labelled_dataset(make_directory(FILES, MANIFEST.replace("group", "groups")))
    assert "name it 'group'" in caplog.text


@pytest.mark.parametrize(
    ("files", "manifest", "message"),
    [
        (["notes.txt"], None, "contains no files"),
        (["a.jpg"], None, "has no classes"),
        (FILES, MANIFEST.replace("label", "class"), "no column 'label'"),
        (FILES, MANIFEST.replace("fire,01", ",01"), "label is empty for:\n  fire/a.jpg"),
        (FILES, MANIFEST.replace("test", "tset"), "Did you mean 'test'"),
        (FILES, MANIFEST + "fire/a.jpg,lamp,01,train\n", "conflicting rows for the same file"),
    ],
)
def test_invalid_dataset_raises_input_error(make_directory, files, manifest, message):
    with pytest.raises(InputError, match=message):
        read_labelled_dataset(make_directory(files, manifest))


@pytest.mark.parametrize(
    ("image", "mask", "split"),
    [
        ("images/a.b.JPG", "Masks/a.b.png", ""),
        ("val/images/a.jpg", "val/masks/a.png", "val"),
        ("images/test/a.jpg", "masks/test/a.png", "test"),
        ("images/train/day/a.jpg", "masks/train/day/a.png", "train"),
        ("images/é.jpg", "masks/e\u0301.png", ""),
    ],
)
def test_masks_match_by_stem(make_directory, image, mask, split):
    assert get_rows(read_mask_dataset(make_directory([image, mask, *IGNORED_FILES]))) == [
        [image, mask, "", split]
    ]


def test_manifest_resolves_mask_paths(make_directory):
    directory = make_directory(["a.jpg", "m/b.png"], "file;mask;group\na.jpg;M\\b.png;v1\n")
    assert get_rows(read_mask_dataset(directory)) == [["a.jpg", "m/b.png", "v1", ""]]


def test_error_lists_every_image_without_unique_mask(make_directory):
    files = ["images/a.jpg", "images/b.jpg", "masks/b.png", "masks/b.jpg", "images/c.jpg", "masks/c.png"]
    with pytest.raises(InputError, match=r"images/a\.jpg\n  images/b\.jpg$"):
        read_mask_dataset(make_directory(files))
