"""A run's pictures, and the paper's Figures 3 to 5. Each names its data."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from bcn.core.files import atomic
from bcn.data.store import Dataset
from bcn.evaluation.evaluate import evenly_spread
from bcn.evaluation.uncertainty import LEVELS, REMOVED_SHARES
from bcn.export.outputs import frozen_function
from bcn.media.drawing import draw_skeleton
from bcn.media.pose_picture import draw_pose_3d
from bcn.models import heatmaps
from bcn.reports.published import published
from bcn.trained import TrainedModel

PANEL_PX = 320
PANEL_INCHES = 2.3


def _save(figure: Figure, title: str, path: Path) -> None:
    title = textwrap.fill(title, int(11 * figure.get_figwidth()))
    figure.suptitle(title, fontsize=11, parse_math=False)
    with atomic(path) as partial:
        figure.savefig(partial, dpi=110)


def _save_panels(
    panels: Sequence[np.ndarray], headings: Sequence[str], title: str, path: Path
) -> None:
    columns, rows = len(headings), -(-len(panels) // len(headings))
    size = (PANEL_INCHES * columns, PANEL_INCHES * rows + 0.7)
    figure = Figure(figsize=size, layout="constrained")
    for place, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, place + 1)
        axes.imshow(panel)
        axes.set_axis_off()
        if place < columns:
            axes.set_title(headings[place], fontsize=9)
    _save(figure, title, path)


def _with_skeleton(dataset: Dataset, index: int, pose_2d: np.ndarray) -> np.ndarray:
    image = dataset.images([index], PANEL_PX)[0]
    draw_skeleton(image, PANEL_PX * pose_2d)
    return image


def draw_predictions(
    model: TrainedModel, dataset: Dataset, indices: np.ndarray, role: str, path: Path
) -> None:
    """Figure 5: eight of `indices`, each with its prediction beside the truth."""
    config = model.network.config
    chosen = np.sort(np.random.default_rng(0).permutation(indices)[:8])
    outputs = model.network(dataset.images(chosen, config.image_px))
    panels, has_3d = [], dataset.labels["has_3d"][chosen].all()
    for row, index in enumerate(chosen):
        panels.append(_with_skeleton(dataset, index, outputs["pose_2d"][row].numpy()))
        panels.append(draw_pose_3d(outputs["pose_3d_mm"][row].numpy(), config.axes, PANEL_PX))
        if has_3d:
            panels.append(draw_pose_3d(dataset.poses_mm(config.axes)[index], config.axes, PANEL_PX))
        else:
            panels.append(_with_skeleton(dataset, index, dataset.labels["pose_2d"][index]))
    truth = "true 3D" if has_3d else "true 2D"
    headings = ["predicted 2D", f"predicted 3D ({config.axes} axes)", truth]
    title = f"Predictions on {role} frames of {dataset.description.name}"
    _save_panels(panels, headings * min(2, len(chosen)), title, path)


def draw_figure_3(model: TrainedModel, dataset: Dataset, indices: np.ndarray, path: Path) -> None:
    """One test image with its uncertainty, and its true and estimated heat maps."""
    network, config = model.network, model.network.config
    index = evenly_spread(indices, 3)[1 % len(indices)]
    images = dataset.images([index], config.image_px)
    outputs = frozen_function(network, model.calibration)(images)
    result = {name: value[0].numpy() for name, value in outputs.items()}
    bars, meaning = ("radius_mm", "90% radii") if model.calibration else ("spread_mm", "raw spread")
    columns, rows = heatmaps.mask_edges(
        dataset.labels["pose_2d"][[index]], config.image_px, config.mask_radius_px
    )
    true_maps = np.einsum("jy,jx->yxj", rows[0], columns[0])
    estimated = heatmaps.enlarge(network.heatmaps(network(images)["capsules"]))[0].numpy()
    colours = colormaps["hsv"](np.arange(true_maps.shape[-1]) * 7 % 17 / 17)[:, :3]
    panels = [
        _with_skeleton(dataset, index, result["pose_2d_px"] / config.image_px),
        draw_pose_3d(result["pose_3d_mm"], config.axes, PANEL_PX, result[bars]),
        *((maps @ colours / max(maps.max(), 1e-6)).clip(0, 1) for maps in (true_maps, estimated)),
    ]
    headings = ["(a) predicted 2D", f"(b) predicted 3D, {meaning}"]
    headings += ["(c) true heat maps", "(d) estimated heat maps"]
    _save_panels(panels, headings, f"Figure 3, on {dataset.description.name}", path)


def draw_figure_4(
    per_activity_mm: Mapping[str, float], metrics: Mapping[str, Any], path: Path
) -> None:
    """Variant IV under Protocol 3. Published lines appear only beside complete Human3.6M."""
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.add_subplot(ylabel="PA-MPJPE (mm)")
    axes.plot(list(per_activity_mm), list(per_activity_mm.values()), "o", label="IV, measured")
    axes.axhline(float(np.mean(list(per_activity_mm.values()))), color="red", label="its average")
    if metrics["complete_human36m"]:
        for method, style in (("Tome", "--"), ("Rogez", "-.")):
            quoted_mm = published(5)[method]["average"]
            axes.axhline(quoted_mm, color="black", linestyle=style, label=f"{method}, quoted")
    axes.set_ylim(0, 1.15 * axes.get_ylim()[1])
    axes.tick_params("x", labelrotation=60)
    axes.legend()
    _save(figure, f"Figure 4: Protocol 3 (14 joints, aligned) on {metrics['dataset']}", path)


def draw_uncertainty(metrics: Mapping[str, Any], path: Path) -> None:
    """The reliability and sparsification plots."""
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    reliability = figure.add_subplot(121, title="Reliability", xlabel="stated coverage")
    reliability.set_ylabel("measured coverage")
    sparsity = figure.add_subplot(122, title="Sparsification", ylabel="mean error of the rest (mm)")
    sparsity.set_xlabel("share of joints dropped, widest radius first")
    methods = metrics["uncertainty"]["methods"]
    for name, result in methods.items():
        reliability.plot(LEVELS, result["reliability"], marker=".", label=name)
        sparsity.plot(REMOVED_SHARES, result["sparsification_mm"], label=name)
    reliability.plot([0, 1], [0, 1], "k:", label="ideal")
    sparsity.plot(REMOVED_SHARES, methods["raw"]["ideal_sparsification_mm"], "k:", label="ideal")
    reliability.legend()
    sparsity.legend()
    _save(figure, f"Error bars on {metrics['dataset']}", path)
