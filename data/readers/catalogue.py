"""Human3.6M's takes: their names on disk, their true numbers and their lengths."""

import re

from bcn.data.human36m import CAMERAS, SUBJECTS, TAKES
from bcn.data.store import ClipKey

# The digit in a file's name is not its take. For each of `SUBJECTS`, these are the digits of takes
# 1 and 2, with "-" for none. Rows are in the order of the dataset's action numbers, from 2.
_NAME_DIGITS = {
    "Directions": "1- 12 1- 1- 1- 1- 1-",
    "Discussion": "1- 23 1- 1- 1- 12 12",
    "Eating": "2- 1- 12 1- 1- 1- 1-",
    "Greeting": "1- 12 1- 1- 1- 1- 2-",
    "Phoning": "1- 1- 1- 2- 1- 1- 32",
    "Posing": "1- 1- 2- 1- 1- 1- 1-",
    "Purchases": "1- 1- 1- 1- 1- 1- 1-",
    "Sitting": "12 1- 12 1- 1- 1- 1-",
    "SittingDown": "2- -1 1- -1 -1 -1 -1",
    "Smoking": "1- 1- 1- 1- 1- 1- 2-",
    "Photo": "1- -2 -1 -1 1- 1- 1-",
    "Waiting": "1- 12 3- 12 1- 1- 1-",
    "Walking": "1- 1- 1- 12 1- 1- 1-",
    "WalkDog": "1- 1- 1- 1- 1- 1- 1-",
    "WalkTogether": "1- 1- 1- 1- 12 1- 1-",
}
# Frames with poses. Rows as above; columns are takes 1 and 2 of each of `SUBJECTS`.
_POSE_FRAMES = (
    (1383, 1612, 4973, 2067, 2843, 2819, 2549, 2949, 2011, 2028, 2356, 2699, 1552, 1825),
    (3805, 3852, 6090, 5935, 2720, 2415, 5415, 5470, 1931, 2064, 5873, 5306, 2684, 2198),
    (2357, 2721, 3276, 2331, 2010, 2226, 3763, 3171, 2807, 2694, 2663, 2686, 2275, 2203),
    (1265, 1149, 1474, 3199, 1980, 1621, 2215, 2161, 1598, 1447, 2711, 1447, 1695, 1808),
    (2636, 2266, 3277, 2085, 2379, 2086, 4354, 3586, 2970, 3319, 3821, 3319, 3390, 3492),
    (1167, 992, 2245, 1885, 1159, 1161, 2341, 2920, 1812, 1685, 1968, 1964, 1481, 1407),
    (1064, 1158, 2479, 3124, 1332, 1382, 1237, 1527, 1274, 1193, 1226, 1529, 1026, 1040),
    (3304, 2612, 3937, 3878, 1817, 1998, 4533, 2826, 2073, 2140, 3071, 2962, 1857, 2179),
    (3023, 2742, 5203, 3926, 1873, 1594, 4549, 6343, 1501, 1554, 2932, 1554, 1841, 2004),
    (2611, 2478, 3201, 3421, 2899, 3173, 4395, 4870, 2932, 3333, 4377, 4334, 2767, 2410),
    (1074, 1036, 3325, 2782, 1672, 1775, 2155, 1877, 1616, 1700, 1449, 2346, 1545, 1990),
    (1440, 1792, 4517, 4856, 2305, 2054, 4201, 4332, 1612, 1715, 1612, 3312, 2280, 2262),
    (3476, 3134, 3000, 2521, 2750, 3614, 3636, 3623, 3737, 3695, 2446, 1612, 1637, 1621),
    (1662, 1777, 1937, 2135, 1996, 1594, 2641, 2732, 1735, 1644, 2217, 2237, 1187, 1435),
    (1275, 1231, 3016, 2984, 1629, 1590, 2379, 2871, 2359, 2499, 1685, 1703, 1793, 1360),
)
_ACTIONS = tuple(_NAME_DIGITS)
_FIRST_ACTION_NUMBER = 2
_SPELLINGS = {
    **{activity.lower(): activity for activity in _ACTIONS},
    "takingphoto": "Photo",
    "walkingdog": "WalkDog",
    "walkingtogether": "WalkTogether",
}
_TAKE_NAME = re.compile(r"([A-Za-z]+)(?:[ _](\d))?")
_FRAME_NAME = re.compile(r"(S\d+)_(.+)\.(\d{8})_(\d+)\.\w+")

# Archives from before August 2020 hold an undecodable video of this view, so many copies lack it.
ONCE_CORRUPT_VIEW = ClipKey("S11", "Directions", 2, CAMERAS[0])
# (subject, activity, take) whose labels lie `SHIFT_MM` along the world's x axis from the person.
SHIFTED_TAKES = {("S9", "Greeting", 2), ("S9", "SittingDown", 2), ("S9", "Waiting", 1)}
SHIFT_MM = 200.0

ALL_VIEWS = tuple(
    ClipKey(subject, activity, take, camera)
    for subject in SUBJECTS
    for activity in _ACTIONS
    for take in TAKES
    for camera in CAMERAS
)
_VIEWS = frozenset(ALL_VIEWS)


def frame_count(key: ClipKey) -> int:
    """How many frames of this view have poses. Its video may be much longer."""
    column = len(TAKES) * SUBJECTS.index(key.subject) + TAKES.index(key.take)
    return _POSE_FRAMES[_ACTIONS.index(key.activity)][column]


def is_calibration_take(take_name: str) -> bool:
    """The dataset's action 1, `_ALL`, is not an activity."""
    return take_name.upper().lstrip("_").startswith("ALL")


def view_by_number(subject: int, action: int, take: int, camera: str) -> ClipKey | None:
    """The view with the dataset's own numbers, if it is one of `ALL_VIEWS`."""
    activity = dict(enumerate(_ACTIONS, _FIRST_ACTION_NUMBER)).get(action, "")
    key = ClipKey(f"S{subject}", activity, take, camera)
    return key if key in _VIEWS else None


def view_by_name(subject: str, take_name: str, camera: str) -> ClipKey | None:
    """The view of a take named as in "TakingPhoto 1" or "Photo_1", if it is one of `ALL_VIEWS`."""
    match = _TAKE_NAME.fullmatch(take_name)
    activity = _SPELLINGS.get(match[1].lower()) if match else None
    if not match or not activity or subject not in SUBJECTS or camera not in CAMERAS:
        return None
    digits = _NAME_DIGITS[activity].split()[SUBJECTS.index(subject)]
    take = dict(zip(digits, TAKES, strict=True)).get(match[2] or "-")
    return ClipKey(subject, activity, take, camera) if take else None


def split_frame_name(file_name: str) -> tuple[tuple[str, str, str], int] | None:
    """The arguments of `view_by_name`, and the number, in "S1_Directions_1.54138969_000001.jpg"."""
    match = _FRAME_NAME.fullmatch(file_name)
    return ((match[1], match[2], match[3]), int(match[4])) if match else None
