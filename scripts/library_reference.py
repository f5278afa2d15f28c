"""Writes docs/library.md from the comments in frontend/library/."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LIBRARY = ROOT / "frontend/library"
PAGE = ROOT / "docs/library.md"
NOTICE = "<!-- scripts/library_reference.py writes this page from frontend/library/. -->"
# A layer's comment, name and parameters. Defaults hold no parentheses.
LAYER = re.compile(r"^((?:#.*\n)*)layer ([A-Za-z]\w*)\(([^)]*)\)", re.M)


def prose(comment: str) -> str:
    return re.sub(r"^# ?", "", comment, flags=re.M).strip()


def entry(comment: str, name: str, parameters: str) -> str:
    if not comment:
        raise ValueError(f"the layer {name} has no comment")
    parameters = re.sub(r":\s*\w*(\[[^]]*\])?", "", " ".join(parameters.split()))
    text = re.sub(r"\n(?=.)", "\n  ", prose(comment))
    return f"- **`{name}({parameters})`**\\\n  {text}"


def section(file: Path) -> str:
    introduction, layers = file.read_text("utf-8").split("\n\n", 1)
    entries = "\n".join(entry(*found) for found in LAYER.findall(layers))
    return f"## {file.stem.replace('_', ' ').capitalize()}\n\n{prose(introduction)}\n\n{entries}"


def page() -> str:
    files = sorted(LIBRARY.glob("*.net"))
    contents = ", ".join(f"[{file.stem.replace('_', ' ')}](#{file.stem.replace('_', '-')})" for file in files)
    opening = (LIBRARY / "built_in.md").read_text("utf-8").strip().format(contents=contents)
    return "\n\n".join([NOTICE, opening, *map(section, files)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
