"""The options that say how files are laid out, for every file or, after ``--for``, for one."""

import csv
from functools import partial
from typing import Any

import click

from rpsa_cvx.cli import option

_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "bar": "|"}


def _layout_options() -> list[click.Option]:
    def layout(flags: str, help: str, **settings: Any) -> click.Option:
        return click.Option([flags], multiple=True, help=help, **settings)

    return [
        layout("--for", "The options after this apply to FILE alone.", metavar="FILE"),
        layout(
            "--items",
            "Whether each item is a row (the default) or a column.",
            type=click.Choice(["rows", "columns"]),
        ),
        layout("--header/--no-header", "Whether the first line names the columns.", default=()),
        layout(
            "--index-column/--no-index-column",
            "Whether the first column names the rows.",
            default=(),
        ),
        layout("--index-name", "The heading of the column that names the rows.", metavar="NAME"),
        layout(
            "--columns", "The columns to read, by heading or position from 0.", metavar="A,B,..."
        ),
        layout("--drop", "Columns to leave out.", metavar="A,B,..."),
        layout("--weight", "The column of the triplets' or pairs' weights.", metavar="NAME"),
        layout(
            "--allow-missing/--no-allow-missing",
            "Read empty labels and empty rows of features.",
            default=(),
        ),
        layout("--as-text/--no-as-text", "Keep labels as spelled: 007 is not 7.", default=()),
        layout(
            "--by-position/--by-name",
            "Whether to pair rows by position although they have names.",
            default=(),
        ),
        layout(
            "--column",
            "The column of a table that holds the labels: its heading, or position from 0. An "
            "index column is not counted.",
            metavar="NAME",
        ),
        layout(
            "--index-base",
            "The number of the first item in triplets and pairs: 1 in MATLAB and R.",
            type=click.IntRange(0, 1),
            metavar="0|1",
        ),
        layout("--skip-rows", "Lines of title to pass over.", type=click.IntRange(0), metavar="N"),
        layout("--delimiter", "What separates cells.", type=click.Choice(list(_DELIMITERS))),
        layout("--decimal", "The decimal mark.", type=click.Choice([".", ","])),
        layout("--encoding", "The encoding of text, if not UTF-8.", metavar="NAME"),
    ]


class FileCommand(click.Command):
    """A command that reads files. It gets the data and layout options as one ``inputs``."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.layout_options = _layout_options()
        self.params += self.layout_options

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse as usual, then share out the layout options by their order."""
        order = [str(param.name) for param in self.make_parser(ctx).parse_args(list(args))[2]]
        rest = super().parse_args(ctx, args)  # --help ends here, before the slow import

        from rpsa_cvx.cli.inputs import Inputs

        given = {o.name: list(ctx.params.pop(str(o.name), None) or ()) for o in self.layout_options}
        layout = shared = dict[str, Any]()
        own: dict[str, dict[str, Any]] = {}
        for name in order:
            if not given.get(name):
                continue
            value = given[name].pop(0)
            if name == "for":
                layout = own.setdefault(value, {})
            elif name in ("column", "weight"):
                layout[name] = _column(value)
            elif name in ("columns", "drop"):
                layout[name] = [*layout.get(name, ()), *map(_column, next(csv.reader([value])))]
            elif name == "index_name":
                layout["index_column"] = value
            else:
                layout[name] = _DELIMITERS[value] if name == "delimiter" else value
        ctx.params["inputs"] = Inputs.pop_from(ctx.params, shared, own)
        return rest

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the layout options under a heading of their own."""
        own = [param for param in self.get_params(ctx) if param not in self.layout_options]
        for title, params in (("Options", own), ("File layout", self.layout_options)):
            with formatter.section(title):
                formatter.write_dl([row for p in params if (row := p.get_help_record(ctx))])


def _column(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


model_argument = click.argument("model_path", metavar="MODEL", type=click.Path())
view_option = partial(
    option.file,
    "--view",
    "views",
    multiple=True,
    help="Features: text, Excel, Parquet, .npy, .npz or .mat, as in data.mat:X. Once for each "
    "view; a MATLAB cell gives several.",
)
supervision_options = option.bundle(
    option.file(
        "--labels",
        multiple=True,
        help="Classes or a 0/1 matrix: once for paired views, or once for each view.",
    ),
    option.file("--triplets", help="Rows i, j, k: i is nearer to j than to k."),
    click.option(
        "--triplet-views",
        metavar="I,J,K",
        help="The views of i, j and k, from 0, or 'through' if the items are numbered through "
        "the views.  [default: 0,1,1; for one view 0,0,0]",
    ),
)
unmatched_option = option.choice(
    "--unmatched",
    ["error", "drop", "keep"],
    help="For a named item that some file lacks: stop, leave it out, or keep the views that it "
    "has.",
)
matching_options = option.bundle(
    unmatched_option,
    click.option(
        "--unlabeled",
        metavar="LABEL",
        help="The label that marks a row as having none. With nan, -1 is a class.  [default: -1]",
    ),
)
components_option = option.count("--n-components", help="The dimensions to keep.")
