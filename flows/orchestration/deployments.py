"""The deployments that the Prefect UI starts, and their schedules. DVC runs each stage as a subflow."""

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

from prefect import flow, get_client, serve
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound
from prefect.logging import get_run_logger
from prefect.runtime import flow_run
from prefect.schedules import Cron, Interval, Schedule
from prefect.settings import get_current_settings
from prefect.states import Failed, State
from prefect.types.entrypoint import EntrypointType
from pydantic import Field, model_validator

from fire.io.yaml_files import read_yaml
from fire.pipelines.registry import PIPELINE_CLASSES
from fire.utils.config import BaseConfig, validate_config
from fire.utils.errors import InputError
from fire.utils.version import __version__
from flows.orchestration import PARENT_RUN_VARIABLE
from flows.orchestration.dvc_runner import build_experiment_options, check_has_commit, get_targets, run_dvc
from flows.orchestration.tracking import check_server

if TYPE_CHECKING:
    DeploymentName = str
else:
    DeploymentName = Literal["all", *PIPELINE_CLASSES]

SCHEDULES_FILE = Path("schedules.yaml")
SLUG_PREFIX = "from-file-"
POLL_INTERVAL = 2  # seconds
EXPERIMENT_INSTRUCTIONS = """This run did not change the workspace. It is the DVC experiment `{name}`.

- Compare it: `dvc exp show`, or `dvc metrics diff HEAD {name}`
- Copy its outputs to a directory: `dvc get . data/artifacts{subdirectory} --rev {name} -o {name}`
- Apply it to the workspace, params included: `dvc exp apply {name}`
"""


@flow(name="flamelab", persist_result=False)
def run_pipeline(
    overrides: list[str] = [],  # noqa: B006 (Prefect shows the default in its form)
    data_folder: str = "",
    pipeline: DeploymentName = "all",
) -> State | None:
    """Bring a pipeline up to date. With overrides or a dataset, run a DVC experiment instead.

    Args:
        overrides: Changes to params.yaml, each as KEY=VALUE, such as flames.tune.budget=500.
        data_folder: A dataset directory on the serving machine; for all, one subdirectory per pipeline.
        pipeline: The pipeline to run.
    """
    logger, environment = get_run_logger(), {PARENT_RUN_VARIABLE: str(flow_run.id)}
    overrides, data_folder = [override for override in overrides if override.strip()], data_folder.strip()
    name, command = f"{pipeline}-{str(flow_run.id)[-8:]}", ["repro"]
    try:
        if overrides or data_folder:
            check_has_commit()
            options = build_experiment_options(pipeline, overrides, data_folder)
            command = ["exp", "run", "--temp", "--name", name, *options]
        run_dvc([*command, *get_targets(pipeline)], environment, logger.info)
    except InputError as error:
        return Failed(message=str(error))
    if overrides or data_folder:
        subdirectory = f"/{pipeline}" if pipeline in PIPELINE_CLASSES else ""
        logger.info(instructions := EXPERIMENT_INSTRUCTIONS.format(name=name, subdirectory=subdirectory))
        create_markdown_artifact(instructions, "how-to-get-the-outputs")
    return None


class ScheduleConfig(BaseConfig):
    """One entry of schedules.yaml."""

    deployment: DeploymentName
    cron: str | None = None
    every_seconds: float | None = Field(None, ge=10)
    timezone: str = "UTC"
    overrides: list[str] = Field(default_factory=list)
    data_folder: str = ""

    @model_validator(mode="after")
    def _check_schedule(self) -> Self:
        if (self.cron is None) == (self.every_seconds is None):
            raise ValueError("set either cron or every_seconds")
        CronSchedule(cron=self.cron or "0 0 * * *", timezone=self.timezone)
        build_experiment_options(self.deployment, self.overrides, self.data_folder)
        return self

    def create_schedule(self, index: int) -> Schedule:
        """Create the Prefect schedule of entry `index`."""
        parameters = {"overrides": self.overrides, "data_folder": self.data_folder}
        options: Any = {"timezone": self.timezone, "parameters": parameters, "slug": f"{SLUG_PREFIX}{index}"}
        if self.every_seconds:
            return Interval(timedelta(seconds=self.every_seconds), **options)
        return Cron(str(self.cron), **options)


class _SchedulesConfig(BaseConfig):
    schedules: list[ScheduleConfig] | None = None


def read_schedules(path: Path = SCHEDULES_FILE) -> list[ScheduleConfig]:
    """Read and validate the schedules in `path`; a missing file has none."""
    content = read_yaml(path) if path.exists() else {}
    try:
        return validate_config(_SchedulesConfig, content).schedules or []
    except InputError as error:
        raise InputError(f"In {path}, {error}") from None


def serve_deployments() -> None:
    """Register a deployment for each pipeline and one for all, and execute their runs one at a time."""
    schedules = list(enumerate(read_schedules(), 1))
    check_server()
    deployments: list[Any] = [
        run_pipeline.to_deployment(
            name,
            description=f"The stages of {name}."
            if name in PIPELINE_CLASSES
            else "Every stage, and the report.",
            parameters={"pipeline": name},
            version=__version__,
            schedules=[
                *_get_ui_schedules(name),
                *(config.create_schedule(index) for index, config in schedules if config.deployment == name),
            ],
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for name in get_args(DeploymentName)
    ]
    print(f"Serving. Open {get_current_settings().ui_url}/deployments, and stop with Ctrl-C.", flush=True)
    serve(
        *deployments,
        limit=1,
        query_seconds=POLL_INTERVAL,
        pause_on_shutdown=False,
        print_starting_message=False,
    )


def _get_ui_schedules(name: str) -> list[DeploymentScheduleCreate]:
    """Return the schedules of deployment `name` that were added in the UI; registering would drop them."""
    with get_client(sync_client=True) as client:
        try:
            schedules = client.read_deployment_by_name(f"{run_pipeline.name}/{name}").schedules
        except ObjectNotFound:
            return []
    return [
        DeploymentScheduleCreate(
            schedule=item.schedule, active=item.active, parameters=item.parameters, slug=item.slug
        )
        for item in schedules
        if item.schedule and not (item.slug or "").startswith(SLUG_PREFIX)
    ]
