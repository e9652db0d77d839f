import pytest
from PIL import Image

import bcn
from tests.bcn.prediction.rectangles import predict, scene, use


def draw_crowd(count):
    boxes = [(30 + 64 * (n % 15), 20 + 90 * (n // 15), 20, 64) for n in range(count)]
    return scene(*boxes, size=(1000, 750))


@pytest.mark.parametrize(
    ("count", "options", "warning_count"), [(120, [], 1), (100, [], 0), (120, ["--people=100"], 0)]
)
def test_predict_warns_only_if_limit_omits_people(
    tmp_path, monkeypatch, caplog, count, options, warning_count
):
    use(monkeypatch)
    monkeypatch.chdir(tmp_path)
    Image.fromarray(draw_crowd(count)).save("crowd.png")
    assert len(predict("crowd.png", "--no-pictures", *options)["poses"]) == 100
    assert caplog.text.count("crowd.png reaches the limit of 100 people") == warning_count


def test_video_warns_of_limit_once(monkeypatch, caplog):
    use(monkeypatch)
    for module in ("posing", "tracking"):
        monkeypatch.setattr(f"bcn.prediction.{module}.MAX_PEOPLE", 2)
    frame = scene(*[(x, 40, 40, 160) for x in (30, 180, 330)])
    assert len(bcn.Predictor().predict([frame] * 3, fps=30)) == 2 * 3
    assert caplog.text.count("reaches the limit") == 1
