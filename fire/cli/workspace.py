"""The commands `init` and `download`, which set up a workspace and its datasets."""

import logging
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fire.cli.options import Overwrite
from fire.utils.errors import InputError, format_list
from fire.utils.paths import TEMPLATE_DIRECTORY

logger = logging.getLogger(__name__)

DOWNLOAD_DIRECTORY = Path("data/public")
DATASET_NAMES = sorted(path.stem for path in TEMPLATE_DIRECTORY.glob("data/sources/*.csv"))
PIPELINES_HELP = f"Any of {', '.join(DATASET_NAMES)}; all by default."


def init(directory: Annotated[Path, Argument(metavar="DIR", help="A new or existing directory.")]) -> None:
    """Create a DVC and Prefect workspace, or upgrade one. Replaced files are backed up."""
    from fire.workspace import create_workspace

    create_workspace(directory)
    print(f"The workspace is ready. In this environment, run: cd {shlex.quote(str(directory))} && dvc repro")


def download(
    pipelines: Annotated[list[str] | None, Argument(metavar="[PIPELINE]...", help=PIPELINES_HELP)] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The datasets' parent directory.")] = DOWNLOAD_DIRECTORY,
    sources: Annotated[Path | None, Option(metavar="DIR", help="URL lists, such as a mirror's.")] = None,
    allow_missing: Annotated[bool, Option("--allow-missing", help="Omit failed downloads.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Download the public datasets. Run it again to resume or update."""
    from fire.datasets.download import SOURCES, download_datasets

    incomplete = []
    for result in download_datasets(
        pipelines or (), out, sources=sources or SOURCES, allow_missing=allow_missing, overwrite=overwrite
    ):
        file_count, failure_count = result.file_count, len(result.failures)
        if failure_count:
            failures = format_list(result.failures, 10)
            logger.warning("%s: %d of %d failed:%s", result.pipeline, failure_count, file_count, failures)
        if result.is_ready:
            summary = f"{file_count - failure_count} of {file_count} files"
            print(f"{result.directory}: {summary}, {result.fetched_count} fetched now")
        else:
            incomplete.append(result.pipeline)
    if incomplete:
        raise InputError(
            f"Not finished: {', '.join(incomplete)}. Downloaded files are kept. Run the command again to "
            "resume, or pass --allow-missing to omit the failed files."
        )
