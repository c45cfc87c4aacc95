"""Each lecture's slides as one HTML file, which needs no network and no script.

In ``lectures/*.md`` a rule (``---``) starts a slide. An image's address is ``drawing``, for the
stored output of the lesson's drawing that its text names, or the file name of an animation.
"""

import re
from base64 import b64encode
from pathlib import Path

from rpsa_cvx.course.editions import label, lessons, tagged

_FOLDER = Path(__file__).parent / "lectures"
_IMAGE = re.compile(r'<img src="([^"]+)" alt="([^"]+)"')
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{title}</title>
<style>{style}</style>
<section>{slides}</section></html>
"""


def write_slides(folder: Path, animations: Path) -> None:
    """Write ``NAME.html`` for each lecture, with the GIF files of the folder ``animations``."""
    from latex2mathml.converter import convert
    from markdown_it import MarkdownIt
    from mdit_py_plugins.dollarmath import dollarmath_plugin

    drawings = {
        label(cell): "".join(output["data"]["image/png"]).strip()
        for lesson in lessons().values()
        for cell in tagged(lesson, "hide-input")
        for output in cell["outputs"]
        if "image/png" in output.get("data", {})
    }

    def formula(tex: str, options: dict[str, bool]) -> str:
        return convert(tex, display="block" if options["display_mode"] else "inline")

    def embed(image: re.Match[str]) -> str:
        address, text = image.groups()
        if address == "drawing":
            return f'<img src="data:image/png;base64,{drawings[text]}" alt="{text}"'
        frames = b64encode((animations / address).read_bytes()).decode()
        return f'<img src="data:image/gif;base64,{frames}" alt="{text}"'

    markdown = MarkdownIt().enable("table").use(dollarmath_plugin, renderer=formula)
    style = (_FOLDER / "slides.css").read_text(encoding="utf-8")
    folder.mkdir(parents=True)
    for path in _FOLDER.glob("*.md"):
        text = path.read_text(encoding="utf-8")
        slides = _IMAGE.sub(embed, markdown.render(text)).replace("<hr />", "</section><section>")
        page = _PAGE.format(title=text.partition("\n")[0].lstrip("# "), style=style, slides=slides)
        (folder / f"{path.stem}.html").write_text(page, encoding="utf-8")
