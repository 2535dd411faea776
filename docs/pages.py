"""Copy the manual's pages to build/pages, with their formulas as MathML, which browsers show with no script.

The pages keep their places in the repository, so that one link works in both.
"""

import re
import shutil
from pathlib import Path

from latex2mathml.converter import convert

PAGES = Path("build/pages")
SOURCES = ("*.md", "docs/**/*.md", "docs/**/*.png", "docs/*.css", "results/published/*/*", "mklrun/data/bundled/*.md")
BLOCK = re.compile(r"^```math\n(.*?)\n```$", re.DOTALL | re.MULTILINE)
INLINE = re.compile(r"\$`([^`\n]+)`\$")


def mathml(latex: str, display: str) -> str:
    markup = convert(latex, display=display)
    if "\\" in markup:  # the converter passes an unknown command on as text
        raise SystemExit(f"cannot typeset {latex}")
    # It leaves the spacing to the browser, which would run ln into its argument and stretch every bar.
    markup = re.sub(r"<mi>(ln|exp|cos)</mi>", r'<mo lspace="0.17em" rspace="0.17em">\1</mo>', markup)
    return re.sub(r"<mo[^>]*>(&#x0007C;|&#x02016;|&#x0002F;)</mo>", r'<mi mathvariant="normal">\1</mi>', markup)


def typeset(page: str) -> str:
    page = BLOCK.sub(lambda found: f'<div class="formula">{mathml(found[1], "block")}</div>', page)
    return INLINE.sub(lambda found: f"<span>{mathml(found[1], 'inline')}</span>", page)


if __name__ == "__main__":
    shutil.rmtree(PAGES, ignore_errors=True)
    for source in (path for pattern in SOURCES for path in Path().glob(pattern)):
        (copy := PAGES / source).parent.mkdir(parents=True, exist_ok=True)
        if source.suffix == ".md":
            copy.write_text(typeset(source.read_text("utf-8")), "utf-8")
        else:
            shutil.copy(source, copy)
