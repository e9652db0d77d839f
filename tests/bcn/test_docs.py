"""Runs each page's Python examples, in order, in a folder with photo.jpg and clip.mp4."""

import re
import shutil
from pathlib import Path

import pytest

from bcn.cli.main import main
from benchmarks.install import ROOT, save_clip, save_photo

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
RUN, ONNX, DATASET = "runs/demo-III", "model.onnx", "datasets/h36m"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch, request):
    """A page that names RUN, ONNX or DATASET gets a tiny one."""
    text = page.read_text()
    code = "".join(EXAMPLE.findall(text))
    monkeypatch.chdir(tmp_path)
    save_photo(Path("photo.jpg"))
    save_clip(Path("clip.mp4"), Path("photo.jpg"))
    if DATASET in code:
        shutil.copytree(request.getfixturevalue("sticks").folder, DATASET)
    if RUN in code or ONNX in code:
        shutil.copytree(request.getfixturevalue("tiny_run"), RUN)
    if ONNX in code:
        folder = RUN if f"{RUN}/{ONNX}" in code else "."
        assert main(["export", RUN, "--format=onnx", f"--out={folder}"]) == 0
    namespace = {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        at_its_line = "\n" * text.count("\n", 0, example.start(1)) + example[1]
        exec(compile(at_its_line, str(page), "exec"), namespace)
