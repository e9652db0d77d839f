"""Readers of labelled pose data. `open_source` chooses one by what a folder holds."""

from pathlib import Path

from bcn.core.errors import InputError
from bcn.data.readers import authors, coco, fetch, mmpose, moon, official, own, yolo
from bcn.data.readers.source import Source
from bcn.data.readers.tree import Tree, scan

# A folder may hold both a download and what a tool made from it, so the fullest come first.
_READERS = (own, official, moon, mmpose, fetch, authors, coco, yolo)

_NEAR_MISSES = {
    r".*\.(tgz|tar|tar\.gz|zip)(\.\w+)?": "is an archive. Unpack the dataset's archives first.",
    r"h36m_(train|validation)\.pkl": "is from H36M-Toolbox. Name its extracted/ folder instead.",
    r"data_3d_h36m\.npz": "is VideoPose3D's, and has no images. Use the official videos and poses.",
    r"poses\.(csv|json)": "holds predictions. To take them as labels, name that file.",
    r"data\.ya?ml": "is not directly in it, or has no kpt_shape. Name a YOLO-pose folder.",
    r".*\.(csv|tsv|json)": "may be your labels. If so, name that file, or call it labels.csv.",
}


def open_source(path: Path) -> Source:
    """Recognises the dataset in a folder, or the file of labels at `path`."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    tree = scan(path.resolve())
    refusals = []
    for reader in _READERS:
        try:
            if source := reader.find(tree):
                return source
        except InputError as error:
            refusals.append(error)
    raise refusals[0] if refusals else InputError(_nothing_found(path, tree))


def _nothing_found(path: Path, tree: Tree) -> str:
    if path.is_dir() and not any(path.iterdir()):
        return f"{path} is empty. Name the folder that holds the dataset."
    for pattern, advice in _NEAR_MISSES.items():
        if found := tree.named(pattern):
            return f"{path} holds no dataset that bcn reads. {found[0].name} {advice}"
    return (
        f"{path} holds no dataset that bcn reads: Human3.6M (the official download, or Moon's, "
        "mmpose's, h36m-fetch's or the authors' layout), COCO keypoints, YOLO pose, or your own "
        "images with a labels.csv."
    )
