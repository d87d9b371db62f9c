"""params.yaml agrees with the code, and invalid values name their key."""

from pathlib import Path

import pytest

from fire.io.yaml_files import read_yaml
from fire.pipelines.registry import PIPELINE_CLASSES, get_pipeline
from fire.utils.errors import InputError
from flows.params import get_pipeline_config, read_params, validate_params
from tests.support.workspace import REPOSITORY


@pytest.fixture
def read_flames_params(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read_text(text, *keys):
        Path("params.yaml").write_text(text)
        return read_params(keys, ["flames"])

    return read_text


def test_params_yaml_lists_every_default():
    assert read_yaml(REPOSITORY / "params.yaml") == validate_params({}, PIPELINE_CLASSES)


def test_format_1_params_keep_their_values():
    stored = read_yaml(REPOSITORY / "tests/fixtures/format-1/params.yaml")
    validated = validate_params(stored, PIPELINE_CLASSES)
    del validated["masks"]["features"]["flame_value"]
    del validated["boxes"], validated["data"]["boxes"], validated["demo"]["boxes"]
    assert validated == stored


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("flame: {}", "flame: unknown key. Did you mean 'flames'?"),
        ("data: {Root: x}", "data.Root: unknown key. Did you mean 'root'?"),
        ("flames: {tune: {budget: many}}", "flames.tune.budget: .*got 'many'"),
        ("flames: {tune: {threshold: {recall: 0.9, false_alarm_rate: 0.1}}}", "not both"),
        ("flames: {methods: [full, full]}", "flames.methods: .*each only once"),
        ("data: {flames: /images}", "relative to data.root"),
        ("demo: {flames: 2}", "demo.flames: .*12"),
        ("seed: 1\nseed: 2", "duplicate key"),
        ("- seed", "key: value"),
    ],
)
def test_invalid_params_name_the_cause(read_flames_params, text, message):
    with pytest.raises(InputError, match=message):
        read_flames_params(text)


def test_scalars_are_parsed_as_dvc_parses_them(read_flames_params):
    text = "flames: {positive: no, tune: {threshold: {false_alarm_rate: 1e-3}}}"
    params = read_flames_params(text, "flames.positive", "flames.tune")
    assert params["flames.positive"] == "no"
    assert params["flames.tune"]["threshold"]["false_alarm_rate"] == 0.001


def test_undeclared_section_cannot_be_read(read_flames_params):
    params = read_flames_params("flames: {tune: {budget: 7}}", "flames.tune")
    config = get_pipeline_config(get_pipeline("flames"), params)
    assert config.tune.budget == 7
    with pytest.raises(AttributeError, match="features"):
        _ = config.features
