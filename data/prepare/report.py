"""What a prepared dataset holds, beside what it should, as a `Description` and as text."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from bcn.body.geometry import AXES
from bcn.body.skeleton import SKELETON
from bcn.core.text_tables import aligned
from bcn.data.human36m import ACTIVITIES, SUBJECTS, TRAINING_FRAME_STEP
from bcn.data.prepare.anatomy import BONE_NAMES
from bcn.data.prepare.checks import DOUBTFUL_REPROJECTION, median_of_known
from bcn.data.prepare.cutting import CROP_PX, Outcome
from bcn.data.readers.catalogue import ALL_VIEWS, ONCE_CORRUPT_VIEW, frame_count
from bcn.data.readers.source import Skipped, Source, describe
from bcn.data.store import Description

_LIMB_ENDS = {"thigh": "knee", "shin": "ankle", "upper arm": "elbow", "forearm": "wrist"}
_HUMAN36M_LIMBS_MM = {
    "thigh": "428-452",
    "shin": "438-454",
    "upper arm": "265-290",
    "forearm": "244-252",
}


def describe_dataset(source: Source, stored: list[Outcome], skipped: list[Skipped]) -> Description:
    total = sum(len(outcome.frames) for outcome in stored)
    notes, complete = list(source.notes), False
    if source.split == "own":
        name = f"own data ({total:,} {source.sample_nouns[total != 1]}, {source.layout})"
    else:
        found = {outcome.key: _fifths(outcome) for outcome in stored}
        complete = all(
            np.array_equal(found.get(key, ()), range(0, frame_count(key), TRAINING_FRAME_STEP))
            for key in ALL_VIEWS
            if key != ONCE_CORRUPT_VIEW or key in found
        )
        size = f"{total:,} {'frame' if total == 1 else 'frames'}"
        name = f"{'' if complete else 'part of '}Human3.6M ({size}, {source.layout})"
        if absent := [s for s in SUBJECTS if all(key.subject != s for key in found)]:
            notes.append(f"Missing subjects: {', '.join(absent)}.")
        if complete and ONCE_CORRUPT_VIEW not in found:
            notes.append(f"{describe(ONCE_CORRUPT_VIEW)} is absent, as in most copies of the data.")
    if skipped:
        notes.append(f"Some of the source was skipped; report.txt lists {len(skipped):,} in all.")
    subjects = {outcome.key.subject for outcome in stored}
    in_3d = [outcome.has_axes for outcome in stored if any(outcome.has_axes.values())]
    return Description(
        name=name,
        crop_px=CROP_PX,
        axes=[axes for axes in AXES if in_3d and all(has[axes] for has in in_3d)],
        split=source.split,
        test_subjects=[name for name in source.test_subjects if name in subjects],
        validation_subjects=[name for name in source.validation_subjects if name in subjects],
        complete_human36m=complete,
        notes=notes,
    )


def report_text(
    source: Source,
    description: Description,
    stored: list[Outcome],
    skipped: list[Skipped],
    label_scores: Sequence[str] = (),
) -> str:
    """The list of what was skipped comes last, as it may be long."""
    sections = [
        [f"Prepared {description.name}.", *description.notes],
        _counts(source, stored, "subject", SUBJECTS),
        _counts(source, stored, "activity", ACTIVITIES),
        _joints(stored) if source.split == "own" else [],
        list(label_scores),
        *([_bones(source, stored), _reprojection(source, stored)] if description.axes else []),
        ["Skipped:", *(f"  {item}" for item in skipped)] if skipped else ["Nothing was skipped."],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _fifths(outcome: Outcome) -> np.ndarray:
    return outcome.frames[outcome.frames % TRAINING_FRAME_STEP == 0]


def _counts(source: Source, stored: list[Outcome], part: str, names: Sequence[str]) -> list[str]:
    views, fifths, samples, all_views, all_fifths = (Counter[str]() for _ in range(5))
    for outcome in stored:
        for name in (getattr(outcome.key, part), ""):
            views[name] += 1
            fifths[name] += len(_fifths(outcome))
            samples[name] += len(outcome.frames)
    if source.split == "own":
        rows = [(name, samples[name]) for name in [*sorted(set(samples) - {""}), ""]]
        return _table(
            (part, source.sample_nouns[1]), [(name or "total", count) for name, count in rows]
        )
    for key in ALL_VIEWS:
        for name in (getattr(key, part), ""):
            all_views[name] += 1
            all_fifths[name] += len(range(0, frame_count(key), TRAINING_FRAME_STEP))
    columns = (views, all_views, fifths, all_fifths, samples)
    return _table(
        (part, "views", "expected", "every 5th frame", "expected", "all kept"),
        [(name or "total", *(column[name] for column in columns)) for name in [*names, ""]],
    )


def _joints(stored: list[Outcome]) -> list[str]:
    """Shows a joint whose name was not recognised, among others."""
    counts = np.sum([outcome.labelled for outcome in stored], axis=0).tolist()
    rows = [(joint, *pair) for joint, pair in zip(SKELETON.joints, counts, strict=True)]
    return _table(("joint", "labelled in 2D", "in 3D"), rows)


def _bones(source: Source, stored: list[Outcome]) -> list[str]:
    by_subject = defaultdict(list)
    for outcome in stored:
        assert outcome.measures
        by_subject[outcome.key.subject].append(outcome.measures.bones_mm)
    rows: list[Sequence[str | int]] = []
    for subject, clips in by_subject.items():
        bones_mm = dict(zip(BONE_NAMES, median_of_known(np.array(clips)), strict=True))
        pairs = [(bones_mm[f"left_{end}"], bones_mm[f"right_{end}"]) for end in _LIMB_ENDS.values()]
        cells = (f"{left:.0f}/{right:.0f}".replace("nan", "-") for left, right in pairs)
        rows.append([subject, *cells])
    if source.split == "protocols":
        rows.append(["S1, S5, S7, S8 are", *_HUMAN36M_LIMBS_MM.values()])
    return _table(("left/right, mm", *_LIMB_ENDS), rows)


def _reprojection(source: Source, stored: list[Outcome]) -> list[str]:
    errors = {
        describe(outcome.key): (measures.reprojection_px, measures.reprojection_share or 0)
        for outcome in stored
        if (measures := outcome.measures) and measures.reprojection_px is not None
    }
    if not errors and source.split == "own":
        return []
    if not errors:
        return ["Reprojection: the 2D labels were made from the 3D ones. See the contact sheet."]
    errors_px = [error_px for error_px, _ in errors.values()]
    return [
        f"Reprojection ({source.reprojection}):",
        f"  {np.median(errors_px):.2f} px in the median clip, {max(errors_px):.2f} in the worst.",
        *(
            f"  Look at {name}: {error_px:.0f} px is {share:.0%} of its crop."
            for name, (error_px, share) in errors.items()
            if share > DOUBTFUL_REPROJECTION
        ),
    ]


def _table(headings: Sequence[str], rows: Sequence[Sequence[str | int]]) -> list[str]:
    cells = [headings, *([c if isinstance(c, str) else f"{c:,}" for c in row] for row in rows)]
    return aligned(cells).splitlines()
