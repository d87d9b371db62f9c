"""Check the examples, commands and links in the docs."""

import re
import shlex
import shutil

import pytest
from sklearn.datasets import load_wine
from typer.main import get_command

from fire.cli.main import app
from fire.datasets.synthetic import flames
from tests.support.workspace import REPOSITORY

pytestmark = pytest.mark.acceptance

PAGES = {
    path.relative_to(REPOSITORY).as_posix(): path.read_text(encoding="utf-8")
    for pattern in ("README.md", "CHANGELOG.md", "docs/**/*.md")
    for path in sorted(REPOSITORY.glob(pattern))
}


def extract_code(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE))


def list_commands(program):
    """Return the distinct argument strings of `program` in the `bash` blocks, which are not executed."""
    lines = [line for page in PAGES for line in extract_code(page, "bash").splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines]
    return sorted({shlex.join(command[1:]) for command in commands if command[:1] == [program]})


def list_links(page):
    return re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page])


@pytest.fixture
def example_workspace(workspace):
    """Add the files that the examples name to a built workspace."""
    directory, demo_directory = workspace.directory, workspace.directory / "data/demo"
    for name in ("photos", "data/own"):
        shutil.copytree(demo_directory / "flames", directory / name)
    flames.generate_dataset(directory / "other-photos", 8, seed=1)
    shutil.copy(demo_directory / "flames/fire/0000.jpg", directory / "photo.jpg")
    shutil.copy(min(demo_directory.glob("clips/**/*.mp4")), directory / "clip.mp4")
    X, y = load_wine(return_X_y=True, as_frame=True)
    X.assign(label=y).to_csv(directory / "table.csv", index=False)
    workspace.run_command("git", "config", "user.name", "test")
    workspace.run_command("git", "config", "user.email", "test@example.invalid")
    return workspace


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_code(page, "sh") or extract_code(page, "python")]
)
def test_examples_run(example_workspace, page):
    if script := extract_code(page, "sh"):
        assert "Traceback" not in example_workspace.run_command("bash", "-euc", script)
    if script := extract_code(page, "python"):
        assert "Warning" not in example_workspace.run_command("python", "-c", script)


@pytest.mark.parametrize("command", list_commands("flamelab"))
def test_flamelab_command_parses(command):
    name, *arguments = shlex.split(command)
    get_command(app).commands[name].make_context(name, arguments)  # raises on invalid arguments


@pytest.mark.parametrize("command", list_commands("make"))
def test_make_target_exists(command):
    assert f"\n{command.split()[0]}:" in (REPOSITORY / "Makefile").read_text()


@pytest.mark.parametrize("page", [page for page in PAGES if list_links(page)])
def test_links_resolve(page):
    for path, anchor in list_links(page):
        target = (REPOSITORY / page).parent / path if path else REPOSITORY / page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
