"""The feature cache never unpickles, never returns stale rows, and is optional."""

import ast
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from diskcache.core import MODE_PICKLE, MODE_RAW

import fire
from fire.features.cache import SOURCE_DIRECTORIES, make_cache_key

MODULE = "unimported_module"


class PickleProbe:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.makedirs, (str(self.path), 0o777, True)


@pytest.fixture
def evaluate_model(get_demo_dataset, get_model_file, tmp_path, monkeypatch):
    arguments = get_model_file("shapes"), get_demo_dataset("shapes")
    monkeypatch.setenv("FLAMELAB_CACHE", str(tmp_path / "cache"))
    return lambda: fire.evaluate(*arguments)


@pytest.mark.parametrize("mode", [MODE_PICKLE, MODE_RAW], ids=["pickled", "truncated"])
def test_invalid_rows_are_recomputed(evaluate_model, tmp_path, mode):
    expected = evaluate_model()
    value = pickle.dumps(PickleProbe(tmp_path / "unpickled")) if mode == MODE_PICKLE else b"12345"
    with closing(sqlite3.connect(tmp_path / "cache/features/cache.db")) as database, database:
        assert database.execute("UPDATE Cache SET mode = ?, value = ?", (mode, value)).rowcount > 0
    assert evaluate_model() == expected
    assert not (tmp_path / "unpickled").exists()


def test_unwritable_cache_is_bypassed(evaluate_model, tmp_path, monkeypatch):
    expected = evaluate_model()
    (tmp_path / "file").touch()  # unlike a read-only directory, this also stops root
    monkeypatch.setenv("FLAMELAB_CACHE", str(tmp_path / "file/cache"))
    assert evaluate_model() == expected


@pytest.mark.parametrize("library", ["torch", "transformers", "onnx", "pillow", "av", "tifffile"])
def test_library_upgrade_changes_key(library, tmp_path, monkeypatch):
    key = make_cache_key(MODULE)
    (metadata_directory := tmp_path / f"{library}-999.dist-info").mkdir()
    (metadata_directory / "METADATA").write_text(f"Name: {library}\nVersion: 999\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert make_cache_key(MODULE) != key


def test_network_graph_edit_changes_key(tmp_path):
    package = Path(fire.__file__).parent
    shutil.copytree(package, tmp_path / "fire", ignore=shutil.ignore_patterns("*.safetensors", "__pycache__"))

    def compute_key():
        code = f"from fire.features.cache import make_cache_key; print(make_cache_key({MODULE!r}))"
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip()

    assert compute_key() == make_cache_key(MODULE)
    (graph_path,) = tmp_path.rglob("mobilenet_graph.py")
    graph_path.write_text(graph_path.read_text() + "# an edit\n")
    assert compute_key() != make_cache_key(MODULE)


def test_external_module_source_changes_key(tmp_path, monkeypatch):
    keys = set()
    for version in range(2):
        (path := tmp_path / f"version_{version}.py").write_text(f"SCALE = {version}")
        monkeypatch.setitem(sys.modules, MODULE, SimpleNamespace(__file__=str(path)))
        keys.add(make_cache_key(MODULE))
    assert len(keys) == 2


def test_source_directories_cover_feature_code():
    package = Path(fire.__file__).parent
    pending = [*package.glob("pipelines/*/features.py"), package / "pipelines/masks/augmentation.py"]
    visited = set()
    while pending:
        visited.add(path := pending.pop())
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and not node.module.endswith(".config"):
                base = package.parent / node.module.replace(".", "/")
                candidates = [base.with_suffix(".py"), *(base / f"{alias.name}.py" for alias in node.names)]
                pending += [module for module in candidates if module.is_file() and module not in visited]
    directories = {path.relative_to(package).parts[0] for path in visited}
    assert "vision" in directories
    assert directories <= {*SOURCE_DIRECTORIES, "utils"}  # utils computes no feature
