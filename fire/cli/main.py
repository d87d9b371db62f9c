"""The Typer application and its entry point."""

import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from fire.cli.detect import detect
from fire.cli.models import evaluate, predict, train
from fire.cli.tables import reduct, tune
from fire.cli.workspace import download, init
from fire.io.urls import redact_arguments
from fire.utils.errors import InputError
from fire.utils.runtime import handle_cli_errors
from fire.utils.version import __version__


class RedactingGroup(TyperGroup):
    """Redact URLs that error messages quote, such as one given as an option's value or a command's name."""

    def invoke(self, ctx: Any) -> Any:
        """Run the subcommand of `ctx`, and redact the URLs in any error that it raises."""
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise InputError(redact_arguments(str(error), sys.argv[1:])) from None
        except (typer.TyperException, OSError) as error:
            for attribute in ("message", "filename"):
                if text := getattr(error, attribute, None):
                    setattr(error, attribute, redact_arguments(str(text), sys.argv[1:]))
            raise


app = typer.Typer(
    cls=RedactingGroup,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # importing rich would double the time of --help
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (detect, train, predict, evaluate, tune, reduct, download, init):
    app.command(short_help=str(command.__doc__).partition("\n")[0])(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"flamelab {__version__}")
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")]


@app.callback()
def _parse_global_options(version: Version = False) -> None:
    """Detect fire in images and video, and train small vision models on a CPU."""


def main() -> None:
    """Run the CLI on `sys.argv`, and exit with its status."""
    with handle_cli_errors():
        try:
            app()
        except SystemExit as system_exit:
            if system_exit.code == 130:  # Typer converts KeyboardInterrupt to this status, with no message
                raise KeyboardInterrupt from None
            sys.stdout.flush()
            raise
