"""Regenerating the paper's tables and figures from trained runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from bcn.core.errors import InputError
from bcn.core.runs import Run
from bcn.data.human36m import ACTIVITIES
from bcn.data.store import Dataset
from bcn.evaluation import splits
from bcn.evaluation.evaluate import measure_errors
from bcn.reports import figures
from bcn.reports.paper_tables import QUOTED, Metrics, build_table, measured_column
from bcn.reports.table_formats import write_table
from bcn.trained import TrainedModel


def check_replaceable(out: Path) -> None:
    """Refuses a folder whose tables or figures came from elsewhere, as a paper's own may."""
    for path in (*out.glob("table[2-5].*"), *out.glob("figure[3-5].png")):
        if path.suffix == ".png":
            # Every version has drawn its figures with Matplotlib, beside its tables.
            is_ours = b"Matplotlib" in path.read_bytes() and (out / "table2.md").is_file()
        else:
            is_ours = (
                path.suffix not in (".md", ".csv", ".tex") or QUOTED.encode() in path.read_bytes()
            )
        if not is_ours:
            raise InputError(f"bcn did not write {path}. Move it, or choose another --out.")


def write_reports(
    runs: Mapping[str, Sequence[Run]], dataset: Dataset, out: Path, reflection: bool
) -> list[str]:
    """Writes Tables 2-5 and Figures 3-5 from the runs of I to III, one for each seed.

    Returns:
        What could not be made, and why.
    """
    name = dataset.description.name
    results = {variant: [run.metrics() for run in seeds] for variant, seeds in runs.items()}
    protocol_1 = splits.by_protocol(dataset, 1)
    try:
        protocol_3, not_run = splits.by_protocol(dataset, 3), ""
    except InputError as error:
        protocol_3, not_run = None, str(error)

    # First, so that no figure is ever there without it.
    write_table(build_table(2, results, name), out / "table2")
    aligned: list[Metrics] = []
    frontal: list[Metrics] = []
    for run in runs["III"]:
        model = TrainedModel.load(run.folder)
        if not aligned:
            figures.draw_figure_3(model, dataset, protocol_1.indices, out / "figure3.png")
            figures.draw_predictions(
                model, dataset, protocol_1.indices, "test", out / "figure5.png"
            )
        aligned.append(
            measure_errors(model, dataset, protocol_1, True) if reflection else run.metrics()
        )
        if protocol_3:
            frontal.append(measure_errors(model, dataset, protocol_3, reflection))

    write_table(build_table(3, {"IV": aligned}, name), out / "table3")
    write_table(build_table(4, {"III": results["III"]}, name), out / "table4")
    write_table(build_table(5, {"IV": frontal} if frontal else {}, name, not_run), out / "table5")
    if not frontal:
        (out / "figure4.png").unlink(missing_ok=True)
        return [f"Table 5 has no measured row, and there is no Figure 4. {not_run}"]
    column = measured_column([metrics["per_activity"]["pa_mpjpe_mm"] for metrics in frontal])
    per_activity_mm = {row: cell.mm for row, cell in column.items() if row in ACTIVITIES}
    figures.draw_figure_4(per_activity_mm, frontal[0], out / "figure4.png")
    return []
