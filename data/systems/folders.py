"""Finding a dataset's files, and the class and split that its folders give each image."""

import sys
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from bcn.core.errors import InputError
from bcn.data.systems.splits import name_splits

Place = tuple[str, ...]  # the folders between a dataset's own and a file


def visible_files(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """All files below `folder` in order, less hidden ones and the leavings of macOS archives.

    Links are followed, unless they lead back to a folder on the way here.
    """
    real, found = folder.resolve(), []
    if any(visited.is_relative_to(real) for visited in above):
        return []
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith((".", "__MACOSX")):
            continue
        if not entry.exists():
            raise InputError(f"{entry} is a link to nothing. Restore its target, or remove it.")
        found += visible_files(entry, (*above, real)) if entry.is_dir() else [entry]
    return found


def report_skipped(files: Sequence[Path], used: Collection[Path], wanted: str) -> None:
    """Names the files that are not `used`: the count and the first of each suffix."""
    kept = set(used)
    skipped = [file for file in files if file not in kept]
    first = {file.suffix.lower(): file for file in reversed(skipped)}
    for suffix, count in Counter(file.suffix.lower() for file in skipped).items():
        more = f" and {count - 1:,} more like it" if count > 1 else ""
        print(f"Skipped {first[suffix]}{more}: not {wanted}.", file=sys.stderr)


def sort_into_classes(folder: Path, images: Sequence[Path]) -> dict[str, dict[Path, str]]:
    """By split, the class of each image, from CLASS/, SPLIT/CLASS/ or CLASS/SPLIT/ folders.

    Without split folders all is "train". Images outside any class folder are left out.
    """
    places = _unwrapped(folder, {image: image.relative_to(folder).parts[:-1] for image in images})
    deep = {place for place in places.values() if place[1:]}
    outer, inner = (name_splits(folder, {place[level] for place in deep}) for level in (0, 1))
    if not outer and set(inner.values()) <= {"train"}:  # a class may be called train
        _check_classes(folder, set(places.values()))
        return {"train": {image: place[0] for image, place in places.items()}} if places else {}
    level = 0 if outer else 1
    split_of = name_splits(folder, {place[level] for place in places.values() if place[level:]})
    by_name: dict[str, dict[Path, Place]] = {}
    for image, place in places.items():
        if not place[level:] or place[level] not in split_of:
            raise InputError(
                f"{folder} has split folders, and {'/'.join(place[: level + 1])!r} is not one. "
                "Name it train, val or test, or move it away."
            )
        by_name.setdefault(place[level], {})[image] = place[:level] + place[level + 1 :]
    splits: dict[str, dict[Path, str]] = {}
    for name, its_places in by_name.items():
        its_places = _without_repeat(name, its_places)
        if not (classes := {image: place[0] for image, place in its_places.items() if place}):
            raise InputError(
                f"The split {name!r} of {folder} has no class folders. Sort its images into them, "
                "or move it away."
            )
        splits.setdefault(split_of[name], {}).update(classes)
    return splits


def _unwrapped(folder: Path, places: dict[Path, Place]) -> dict[Path, Place]:
    """Less loose files, and a folder that an archive has put around all the classes or splits."""
    places = {image: place for image, place in places.items() if place}
    tops = {place[0] for place in places.values()}
    inside = {image: place[1:] for image, place in places.items()}
    is_wrapper = len(tops) == 1 and all(inside.values()) and not name_splits(folder, tops)
    return _unwrapped(folder, inside) if is_wrapper else places


def _without_repeat(name: str, places: dict[Path, Place]) -> dict[Path, Place]:
    """Archives often unpack as training_set/training_set/CLASS."""
    if all(place[:1] == (name,) for place in places.values()):
        return {image: place[1:] for image, place in places.items()}
    return places


def _check_classes(folder: Path, places: set[Place]) -> None:
    """Refuses top folders that are more likely splits than classes."""
    tops = sorted({place[0] for place in places})
    for name, split in name_splits(folder, tops).items():
        if split == "test" or len(tops) == len(name_splits(folder, tops)):
            raise InputError(
                f"{name!r} in {folder} is named like a split, and has no class folders. "
                "Sort its images into them, or rename it if it is a class."
            )
    owners: dict[str, str] = {}
    shared: Counter[tuple[str, str]] = Counter()
    for top, name in sorted({(place[0], place[1]) for place in places if place[1:]}):
        if (owner := owners.setdefault(name, top)) != top:
            shared[owner, top] += 1
            if shared[owner, top] > 1:
                raise InputError(
                    f"{owner!r} and {top!r} in {folder} have folders of the same names, such as "
                    f"{name!r}. If they are splits, name them train, val and test. If they are "
                    "classes, put their images directly in them."
                )
