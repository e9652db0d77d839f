"""High dynamic range (ITU-R BT.2100), turned into the ordinary pictures that models know."""

from functools import cache

import cv2
import numpy as np

# The numbers that files state for their transfer curve and primaries (ITU-T H.273).
PQ, HLG = 16, 18
BT2020 = 9

_WHITE_NITS = 203  # of diffuse white, by ITU-R BT.2408
_DISPLAY_GAMMA = 2.4
_KNEE = 0.8  # of white; brighter light is compressed, so that highlights keep their detail
_PEAK_NITS = 1000  # of the reference HLG display; this and all above come out white
_STEPS = 2**16 - 1
_LUMINANCE = np.array([[0.2627, 0.6780, 0.0593]])
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


def tone_map(rgb: np.ndarray, transfer: int | None, primaries: int | None) -> np.ndarray:
    """uint8 RGB [H, W, 3] in BT.709, from the same in PQ or HLG. Others are given back as is."""
    if transfer not in (PQ, HLG):
        return rgb
    light = cv2.LUT(rgb, _to_light(transfer))
    if transfer == HLG:
        gain = _hlg_gains()[cv2.transform(light, _LUMINANCE)]
        light = cv2.multiply(light, cv2.merge([gain] * 3), scale=1 / _STEPS)
    if primaries == BT2020:
        light = cv2.transform(light, _BT2020_TO_BT709)
    return _to_display()[light]


@cache
def _to_light(transfer: int) -> np.ndarray:
    signal = np.arange(256) / 255
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        nits = 10_000 * ratio ** (1 / 0.1593017578125)
    else:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = _PEAK_NITS * np.where(signal <= 0.5, signal**2 / 3, bright)
    return np.rint(np.minimum(nits / _PEAK_NITS, 1) * _STEPS).astype(np.uint16)


@cache
def _hlg_gains() -> np.ndarray:
    """HLG holds the scene's light, to whose luminance a display applies a gamma of 1.2."""
    return np.rint(np.linspace(0, 1, _STEPS + 1) ** 0.2 * _STEPS).astype(np.uint16)


@cache
def _to_display() -> np.ndarray:
    light = np.linspace(0, _PEAK_NITS / _WHITE_NITS, _STEPS + 1)
    excess = np.maximum(light - _KNEE, 0)
    shown = np.minimum(light, _KNEE) + excess / (1 + excess / (1 - _KNEE))
    return np.rint(255 * shown ** (1 / _DISPLAY_GAMMA)).astype(np.uint8)
