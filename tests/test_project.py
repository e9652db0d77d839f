"""Rules of the layout, and what the README promises."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_requirements_pin_every_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = project["dependencies"] + project["optional-dependencies"]["dev"]
    pinned = re.findall(r"^([\w-]+)==", (ROOT / "requirements.txt").read_text(), re.MULTILINE)
    assert {re.match(r"[\w-]+", line)[0] for line in wanted} <= set(pinned)


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_paper_page_links_each_symbol_to_the_file_that_defines_it():
    page_text = (ROOT / "docs/paper.md").read_text()
    links = re.findall(r"\[`([\w.]+)`\]\(([^)]+\.py)\)", page_text)
    assert links
    for symbol, relative_path in links:
        source = (ROOT / "docs" / relative_path).read_text()
        for name in symbol.split("."):
            assert re.search(rf"(def|class) {name}\(|self\.{name} = ", source), symbol
