"""Runs every block of the manual, and checks its links, its pictures and its generated pages."""

import re
import runpy
import shutil

import pytest

import speed_chart
from command import ROOT
from manual import Block, Reader, check_without_running, read_blocks

README, TUTORIAL, SERVING = ROOT / "README.md", ROOT / "docs/tutorial.md", ROOT / "docs/serving.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]


def pages(chosen):
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


def split_tutorial():
    """Into the blocks that make its files, and those from the server on."""
    blocks = read_blocks(TUTORIAL)
    start = next(position for position, block in enumerate(blocks) if "netrun serve" in block.text)
    return blocks[:start], blocks[start:]


@pytest.fixture(scope="module")
def tutorial_files(tmp_path_factory):
    with Reader(tmp_path_factory.mktemp("tutorial")) as reader:
        reader.follow(split_tutorial()[0])
    return reader.folder


def follow(blocks, folder, files=None):
    if files:
        shutil.copytree(files, folder, symlinks=True, dirs_exist_ok=True)
    with Reader(folder) as reader:
        reader.follow(blocks)


def test_the_readme_needs_no_other_page(tmp_path):
    follow(read_blocks(README), tmp_path)


def test_the_tutorial(tmp_path, tutorial_files):
    follow(split_tutorial()[1], tmp_path, tutorial_files)


@pages([page for page in PAGES if page not in (README, TUTORIAL, SERVING)])
def test_page(page, tmp_path, tutorial_files):
    follow(read_blocks(page), tmp_path, tutorial_files)


def test_serving_has_just_the_blocks_that_the_tests_of_ray_run():
    assert [block.language for block in read_blocks(SERVING)] == ["net", "console", *3 * ["python"]]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("", "netrun --version\n"),
        ("yaml", "version: 1\n"),
        ("yaml", "# unused.yaml\nversion: 1\n"),
        ("sh", "netrun check missing.net\n"),
        ("sh", "netrun bench model.net --profil  # needs a GPU\n"),
        ("sh", "netrun benchmark model.net  # needs a GPU\n"),
        ("sh", "make tset  # takes minutes\n"),
        ("console", "$ echo 1.5 ms\n1.6 ms\n"),
        ("console", "$ echo f32\nf16\n"),
        ("net", "output y = tensor([1])  # gives 2\n"),
        ("python", "assert False\n"),
    ],
)
def test_a_block_that_is_wrong_or_not_run_fails(tmp_path, language, text):
    with pytest.raises(AssertionError):
        follow([Block("here", language, text)], tmp_path)


def test_the_commands_in_sentences_and_tables():
    pattern = r"`(?:[A-Z_]+=\S+ )*((?:netrun |make |python (?:bench|tests)/|pytest )[^`]*)`"
    commands = {command for page in PAGES for command in re.findall(pattern, page.read_text("utf-8"))}
    assert len(commands) > 40
    for command in sorted(commands):
        check_without_running(command)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pages(PAGES)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/[\w-]+\.md)\)", README.read_text("utf-8"), re.M)
    assert sorted(ROOT / path for path in listed) == PAGES[1:]


def test_speed_chart_is_current():
    assert speed_chart.PICTURE.read_text("utf-8") == speed_chart.picture(), "run bench/speed_chart.py"


def test_library_reference_is_current():
    script = runpy.run_path(ROOT / "scripts/library_reference.py")
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run scripts/library_reference.py"


def test_each_tensorrt_layer_maps_to_the_library():
    table = (ROOT / "docs/tensorrt.md").read_text("utf-8").split("| `LayerType` |")[1]
    named = {name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", row.split("|")[2])}
    reference = (ROOT / "docs/library.md").read_text("utf-8")
    known = {*re.findall(r"`(\w+)\(", reference), *re.search(r"`(abs [a-z ]+)`", reference)[1].split()}
    assert len(named) > 100
    assert named <= known
