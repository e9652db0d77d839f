"""Damaged, interlaced and slow-motion video, through `bcn motion` and `bcn predict`."""

import json
from pathlib import Path

import numpy as np
import pytest

import bcn
from bcn.cli.main import main
from tests.bcn.media import encoding
from tests.bcn.prediction.rectangles import predict, scene, use

IMAGES = [scene((30 + 2 * index, 20, 30, 90), size=(192, 128)) for index in range(40)]


@pytest.fixture(autouse=True)
def _use_mock_model(monkeypatch, tmp_path):
    use(monkeypatch)
    monkeypatch.chdir(tmp_path)


def run_motion(*arguments):
    assert main(["motion", *arguments, "--out=motion"]) == 0
    return json.loads(Path("motion/person_0/summary.json").read_text())


def test_commands_read_damaged_video_to_its_end_and_report_count(capsys):
    path = encoding.encode_video(Path("a.ts"), encoding.add_noise(IMAGES), options={"bf": "0"})
    encoding.drop_transport_packet(path, 11)
    expected_note = "1 frame is damaged or lost, starting near 0.4 s"
    results = predict("a.ts")
    assert (results["poses"][-1]["frame"], results["skipped"]) == (39, [])
    assert results["files"][0]["damaged_frame_count"] == 1
    assert expected_note in capsys.readouterr().err
    summary = run_motion("a.ts")
    assert (summary["end_s"], summary["damaged_frame_count"]) == (39 / 25, 1)
    assert expected_note in capsys.readouterr().out
    with pytest.warns(UserWarning, match=expected_note):
        bcn.Predictor().predict("a.ts")


def test_motion_measures_each_field_and_predict_each_frame():
    encoding.encode_interlaced_video(Path("a.mp4"), IMAGES)
    [motion] = bcn.measure_motion("a.mp4")
    np.testing.assert_allclose(motion.time_s, np.arange(40) / 50)
    boxes = [pose["box_xywh"] for pose in predict("a.mp4")["poses"]]
    np.testing.assert_allclose(np.array(boxes)[:, 0], 30 + 4 * np.arange(20), atol=1.5)


def test_slow_motion_gives_same_result_as_real_time():
    encoding.encode_video(Path("real.mp4"), IMAGES, 60)
    encoding.encode_video(Path("slow.mp4"), IMAGES, 15)
    encoding.encode_video(Path("tagged.mp4"), IMAGES, 15, tags={"com.android.capture.fps": "60"})
    expected_s = np.arange(40) / 60
    for name, capture_fps in [("real.mp4", None), ("tagged.mp4", None), ("slow.mp4", 60)]:
        [motion] = bcn.measure_motion(name, capture_fps=capture_fps)
        np.testing.assert_allclose(motion.time_s, expected_s)
    assert run_motion("slow.mp4", "--capture-fps=60")["end_s"] == 0.65
    poses = bcn.Predictor().predict("slow.mp4", capture_fps=60)
    np.testing.assert_allclose([pose.time_s for pose in poses], expected_s)


def test_predict_repeats_finished_file_when_capture_fps_changes():
    encoding.encode_video(Path("a.mp4"), IMAGES[:3], 25)
    assert predict("a.mp4")["poses"][-1]["time_s"] == 0.08
    assert predict("a.mp4", "--capture-fps=100")["poses"][-1]["time_s"] == 0.02


@pytest.mark.parametrize("command", ["motion", "predict"])
@pytest.mark.parametrize("value", ["0", "-30", "nan", "inf"])
def test_invalid_capture_fps_is_refused(value, command, capsys):
    Path("a.mp4").touch()
    assert main([command, "a.mp4", f"--capture-fps={value}", "--out=out"]) == 2
    assert "capture rate must be in frames per second" in capsys.readouterr().err
