"""Build the docs site into build/site: ``python docs/site/build.py``. Any warning fails the build.

The pages are copied in the repository's own layout, so that one link serves both there and on the site.
"""

import re
import shutil
from pathlib import Path

import gallery
import reference
from sphinx.cmd.build import build_main

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SOURCE, SITE = ROOT / "build" / "site-source", ROOT / "build" / "site"
COPIED = "docs/*.md", "docs/*.png", "notebooks/*.ipynb", "CHANGELOG.md", "CONTRIBUTING.md"
LINK = re.compile(r"\[([^\]]+)\]\(([^)#]+)[^)]*\)")


def main() -> int:
    """Gather the pages, write the generated ones, and run Sphinx."""
    for folder in SOURCE, SITE:
        shutil.rmtree(folder, ignore_errors=True)
    for pattern in COPIED:
        for path in ROOT.glob(pattern):
            _write(path.relative_to(ROOT), path.read_bytes())
    _write("index.md", _read(ROOT / "README.md") + _sidebar())
    _write("docs/README.md", "---\norphan: true\n---\n" + _read(ROOT / "docs" / "README.md"))
    for page in list(SOURCE.rglob("*.md")):
        _unlink_code(page.relative_to(SOURCE))
    for name, content in (reference.pages() | gallery.pages(ROOT / "notebooks")).items():
        _write(name, content)
    cache = SOURCE / "_doctrees"
    status = build_main(["-q", "-W", "-c", str(HERE), "-d", str(cache), str(SOURCE), str(SITE)])
    if status == 0:
        print(f"Open {SITE / 'index.html'}")
    return status


def _sidebar() -> str:
    """Turn the headings and lists of docs/README.md into the site's menu, and add the generated pages."""
    menu = {"Tutorials": ["notebooks/*"]}
    for section in _read(ROOT / "docs" / "README.md").split("\n## ")[1:]:
        links = re.findall(f"^- {LINK.pattern}", section, flags=re.MULTILINE)
        menu[section.partition("\n")[0]] = [f"{title} <docs/{target}>" for title, target in links]
    menu["Reference"] += ["gallery", "reference/index", "reference/methods"]
    return "".join(
        "\n".join(["\n```{toctree}", ":hidden:", ":glob:", f":caption: {caption}", *pages, "```\n"])
        for caption, pages in menu.items()
    )


def _unlink_code(page: Path) -> None:
    """Keep only the text of links to files that the repository has and the site has not."""

    def kept(link: re.Match) -> str:
        target = page.parent / link[2]
        return link[1] if (ROOT / target).exists() and not (SOURCE / target).exists() else link[0]

    _write(page, LINK.sub(kept, _read(SOURCE / page)))


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _write(name: Path | str, content: str | bytes) -> None:
    (SOURCE / name).parent.mkdir(parents=True, exist_ok=True)
    (SOURCE / name).write_bytes(content.encode() if isinstance(content, str) else content)


if __name__ == "__main__":
    raise SystemExit(main())
