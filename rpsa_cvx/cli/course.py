"""``rpsa-cvx course``."""

from importlib.util import find_spec
from pathlib import Path

import click

from rpsa_cvx.cli import console


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--kit", is_flag=True, help="Add autograders, slides and animations, for a lecturer.")
def course(folder: Path, kit: bool) -> None:
    """Copy the course's notebooks to a new FOLDER, with their solutions and without.

    \b
    Example:
      rpsa-cvx course my-course
    """
    from rpsa_cvx.course.editions import write_editions

    if folder.exists() and any(folder.iterdir()):
        raise ValueError(f"{folder} is not empty, and may hold your work; name a new folder")
    if kit and not all(map(find_spec, ("otter", "latex2mathml", "mdit_py_plugins"))):
        raise ImportError('--kit needs the extra "course": in a clone, pip install ".[course]"')
    write_editions(folder)
    if kit:
        from rpsa_cvx.course import animations, grading, slides

        console.progress("Making the autograders, the animations and the slides.")
        grading.write_autograders(folder / "autograders")
        with console.announcing_compilation():
            animations.write_animations(folder / "animations")
        slides.write_slides(folder / "slides", folder / "animations")
    click.echo(f"Wrote {', '.join(sorted(path.name for path in folder.iterdir()))} in {folder}")
