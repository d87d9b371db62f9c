"""Read and validate params.yaml."""

import os
from collections.abc import Collection, Mapping
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, create_model

from fire.io.yaml_files import read_yaml
from fire.pipelines.base import Pipeline, PipelineConfig
from fire.pipelines.registry import PIPELINE_CLASSES, get_pipeline
from fire.utils.config import BaseConfig, validate_config
from fire.utils.errors import InputError

PARAMS_FILE = Path("params.yaml")
DEMO_DIRECTORY = Path("data/demo")

# Values by dotted key, such as {"seed": 0, "flames.tune": {"budget": 60, ...}}.
Params = dict[str, Any]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def _check_relative(directory: str) -> str:
    if Path(directory).is_absolute():  # dvc.yaml can only concatenate it with data.root
        raise ValueError("must be relative to data.root; it may start with ..")
    return directory


def _create_section(**fields: Any) -> tuple[type[BaseConfig], Any]:
    config_class = create_model("Section", __base__=BaseConfig, **fields)
    return config_class, Field(default_factory=config_class)


def validate_params(content: Mapping[str, Any], pipelines: Collection[str]) -> dict[str, Any]:
    """Validate the global keys of params.yaml and the keys of `pipelines`, and fill in their defaults."""
    directories = {name: (Annotated[str, AfterValidator(_check_relative)], name) for name in PIPELINE_CLASSES}
    sections: dict[str, Any] = dict.fromkeys(PIPELINE_CLASSES, (Any, None))
    file_counts = sections.copy()
    for pipeline in map(get_pipeline, pipelines):
        sections[pipeline.name] = (pipeline.config_class, pipeline.config_class())
        limits = Field(pipeline.demo_file_count, ge=pipeline.min_demo_file_count, le=10**6)
        file_counts[pipeline.name] = (int, limits)
    root = (str, Field(DEMO_DIRECTORY.as_posix(), min_length=1))
    config_class, _ = _create_section(
        seed=(Seed, 0),
        data=_create_section(root=root, **directories, skip_unreadable=(bool, False)),
        split=_create_section(test_share=(float, Field(0.3, gt=0, lt=1))),
        demo=_create_section(seed=(Seed, 0), **file_counts),
        **sections,
    )
    return validate_config(config_class, content).model_dump(mode="json")


def read_params(keys: Collection[str], pipelines: Collection[str]) -> Params:
    """Return the validated values of the dotted `keys`, which are global or belong to `pipelines`."""
    content = read_yaml(PARAMS_FILE)
    try:
        values = validate_params(content, pipelines)
    except InputError as error:
        raise InputError(f"In {PARAMS_FILE}, {error}") from None
    return {key: reduce(getitem, key.split("."), values) for key in keys}


def get_pipeline_config[ConfigT: PipelineConfig](pipeline: Pipeline[ConfigT, Any], params: Params) -> ConfigT:
    """Build the config of `pipeline` from `params`.

    Sections that are not in `params` are removed, so a stage that reads an undeclared one fails with
    `AttributeError` instead of using a value that DVC does not track.
    """
    fields = pipeline.config_class.model_fields
    sections = {name: params[key] for name in fields if (key := f"{pipeline.name}.{name}") in params}
    config = validate_config(pipeline.config_class, sections)
    for name in fields.keys() - sections:
        del vars(config)[name]
    return config


def get_dataset_directory(pipeline: str, params: Params) -> Path:
    """Return `data.root`/`data.<pipeline>`, normalized as DVC does: without resolving symbolic links."""
    return Path(os.path.normpath(f"{params['data.root']}/{params[f'data.{pipeline}']}"))
