import csv
import io
import shutil
import subprocess

import pytest

from bcn.body.geometry import AXES
from bcn.data.human36m import ACTIVITIES
from bcn.reports import table_formats
from bcn.reports.paper_tables import build_table, measured_column
from bcn.reports.published import published

HOSTILE = r"=my_data | 50% & \input{x} <b> é 動"
PROTOCOL = {
    **{"model": "the paper preset", "trained_on": "the same data"},
    **{"name": "Protocol 1", "trained_subjects": ["S1"], "subjects": ["S9"], "cameras": ["1"]},
    **{
        "takes": [1],
        "step": 5,
        "frames": 9,
        "joints": 17,
        "axes": AXES["body"],
        "alignment": "none",
    },
}


def activities_of(table, method, shift_mm=0.0):
    return {activity: published(table)[method][activity] + shift_mm for activity in ACTIVITIES}


def metrics(complete, shift_mm=0.0):
    errors = activities_of(2, "Ours-III", shift_mm)
    return {
        **{"complete_human36m": complete, "dataset_notes": [], "protocol": PROTOCOL},
        "per_activity": {"mpjpe_mm": errors, "pa_mpjpe_mm": errors},
    }


@pytest.mark.parametrize(
    ("table", "method", "average", "deviation"),
    [(2, "Ours-III", 87.22, 17.15), (2, "Ours-I", 88.78, 16.28), (3, "Ours-IV", 65.93, 11.74)],
)
def test_the_paper_s_activities_give_its_printed_rows(table, method, average, deviation):
    column = measured_column([activities_of(table, method)])
    assert (round(column["average"].mm, 2), round(column["std"].mm, 2)) == (average, deviation)


def test_complete_data_gets_differences_and_seeds_get_a_spread():
    table = build_table(2, {"III": [metrics(True, 1), metrics(True, 3)]}, "Human3.6M")
    assert table.columns["III (measured minus paper)"]["Photo"].mm == pytest.approx(2)
    assert "| 89.22 ± 1.41 | 2.00 |" in table_formats.to_markdown(table)
    rows = list(csv.DictReader(io.StringIO(table_formats.to_csv(table))))
    assert rows[-2]["III (measured), deviation over seeds"] == "1.41"


@pytest.mark.parametrize(("number", "variant"), [(2, "III"), (3, "IV"), (4, "III"), (5, "IV")])
def test_other_data_is_named_and_never_compared(number, variant):
    table = build_table(number, {variant: [metrics(False)]}, "renders")
    for render in (table_formats.to_markdown, table_formats.to_csv, table_formats.to_latex):
        text = render(table)
        assert "measured on renders" in text
        assert "(quoted)" in text
        assert "heading" in text
        assert "minus" not in text


def test_users_names_stay_text():
    table = build_table(4, {"III": [metrics(False)]}, HOSTILE)
    assert r"=my\_data \| 50% \& \\input{x} \<b\>" in table_formats.to_markdown(table)
    assert r"=my\_data \textbar{} 50\% \& \textbackslash{}input\{x\}" in table_formats.to_latex(
        table
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("number", [2, 5])
def test_latex_compiles(number, tmp_path):
    results = {"III" if number == 2 else "IV": [metrics(True), metrics(True, 1)]}
    table_formats.write_table(build_table(number, results, HOSTILE), tmp_path / "table")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "table.tex"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
