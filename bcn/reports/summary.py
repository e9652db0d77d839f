"""metrics.json in words, for the terminal and for captions."""

from collections.abc import Mapping
from typing import Any

from bcn.core.text_tables import aligned
from bcn.evaluation.splits import describe_step

SCORES_2D = {"pck": "PCK", "oks": "OKS score"}
MIN_COMPARABLE_PCK = 0.05  # under this, predictions match the labels only by chance
UNCERTAINTY_ROWS = {
    "coverage_50": ("Coverage at 50%", ".1%"),
    "coverage_90": ("Coverage at 90%", ".1%"),
    "coverage_95": ("Coverage at 95%", ".1%"),
    "mean_radius_mm": ("Mean 90% radius (mm)", ".1f"),
    "equal_coverage_radius_mm": ("  at exactly 90% coverage", ".1f"),
    "negative_log_likelihood": ("Negative log-likelihood", ".2f"),
    "quantile_calibration_error": ("Quantile calibration error", ".3f"),
    "correlation": ("Correlation with error", ".2f"),
}


def describe_protocol(protocol: Mapping[str, Any]) -> str:
    def listed(name: str) -> str:
        values = protocol[name]
        return ", ".join(map(str, values)) if len(values) <= 8 else f"{len(values)} in all"

    return (
        f"Model: {protocol['model']}.\nTrained on {protocol['trained_on']}; "
        f"subjects {listed('trained_subjects')}.\n{protocol['name']}: tested on "
        f"{listed('subjects')}; cameras {listed('cameras')}; takes {listed('takes')}; "
        f"{describe_step(protocol['step'])} ({protocol['frames']:,}); {protocol['joints']} joints; "
        f"{protocol['axes'].partition(':')[0]}. Alignment for {protocol['alignment']}."
    )


def summarise(metrics: Mapping[str, Any], variant: str) -> str:
    if "not_evaluated" in metrics:
        parts = [f"Nothing to evaluate on {metrics['dataset']}: {metrics['not_evaluated']}."]
        if "training_mpjpe_mm" in metrics:
            parts[0] += f"\nMPJPE on training frames: {metrics['training_mpjpe_mm']:.1f} mm."
    else:
        parts = [
            _summarise_one(each, variant) for each in (metrics, *metrics.get("other_data", []))
        ]
    if source := metrics.get("calibration"):
        how = "keeps the starting model's" if metrics["calibration_is_inherited"] else "has a"
        parts.append(f"The run {how} calibration of its radii, on {source}.")
    elif "calibration" in metrics or "not_evaluated" in metrics:
        parts.append("The error bars are not calibrated, so exports give spread_mm.")
    return "\n\n".join(parts)


def _summarise_one(metrics: Mapping[str, Any], variant: str) -> str:
    header = [f"Data: {metrics['dataset']}", *metrics["dataset_notes"]]
    protocol = metrics["protocol"]
    method = describe_protocol(protocol)
    if metrics["mpjpe_mm"] is None:
        model = method.rpartition("\n")[0]
        method = f"{model}\n{protocol['name']}: {protocol['frames']:,} people."
    parts = ["\n".join([*header, method])]
    if scores := [
        f"{label} {metrics[n]:.3f}" for n, label in SCORES_2D.items() if metrics.get(n) is not None
    ]:
        parts.append(f"Limb joints in 2D, in one pass on each stored crop: {', '.join(scores)}.")
    if metrics["mpjpe_mm"] is not None:
        parts.append(_summarise_3d(metrics, variant))
    if "starting_model" in metrics:
        parts.append(_compare_with_start(metrics))
    return "\n\n".join(parts)


def _compare_with_start(metrics: Mapping[str, Any]) -> str:
    rows, worse = [["", "starting model", "this model"]], []
    for name, label in ({"mpjpe_mm": "MPJPE (mm)"} | SCORES_2D).items():
        before, after = metrics["starting_model"][name], metrics[name]
        if after is not None:
            style = ".3f" if name in SCORES_2D else ".1f"
            rows.append([label, format(before, style), format(after, style)])
            if after < before if name in SCORES_2D else after > before:
                worse.append(label)
    pcks = metrics["starting_model"]["pck"], metrics["pck"]
    if None not in pcks and max(pcks) < MIN_COMPARABLE_PCK:
        return (
            f"{aligned(rows)}\nNeither model matches these labels, so they cannot be compared. "
            "Check the labels' unit and keypoint order on the contact sheet."
        )
    verdict = f"WORSE than the starting model in {' and '.join(worse)}. Keep that one, or add data."
    unchecked = " These labels cannot check its 3D." * (metrics["mpjpe_mm"] is None)
    verdict = verdict if worse else f"No worse than the starting model.{unchecked}"
    return f"{aligned(rows)}\n{verdict}"


def _summarise_3d(metrics: Mapping[str, Any], variant: str) -> str:
    columns = metrics["per_activity"]
    rows = [["Error (mm)", "MPJPE", "PA-MPJPE", "mean pose"]]
    for activity in columns["mpjpe_mm"]:
        rows.append([activity, *(f"{column[activity]:.1f}" for column in columns.values())])
    rows.append(["Average", *(f"{metrics[name]:.1f}" for name in columns)])
    parts = [aligned(rows)]
    if "uncertainty" in metrics:
        parts.append(_summarise_uncertainty(metrics))
    if variant == "IV":
        parts.append(f"Variant IV, which is III aligned: {metrics['pa_mpjpe_mm']:.1f} mm PA-MPJPE.")
    elif metrics["protocol"]["headline"] == "pa_mpjpe_mm":
        parts.append(f"This protocol's figure is PA-MPJPE: {metrics['pa_mpjpe_mm']:.1f} mm.")
    else:
        gain = 1 - metrics["mpjpe_mm"] / metrics["mean_pose_mpjpe_mm"]
        side = f"{abs(gain):.0%} {'under' if gain >= 0 else 'over'}"
        parts.append(f"MPJPE is {metrics['mpjpe_mm']:.1f} mm, {side} that of the mean pose.")
    return "\n\n".join(parts)


def _summarise_uncertainty(metrics: Mapping[str, Any]) -> str:
    methods = metrics["uncertainty"]["methods"]
    rows = [["Error bars", *methods]]
    for name, (label, style) in UNCERTAINTY_ROWS.items():
        rows.append([label, *(format(result[name], style) for result in methods.values())])
    caveat = (
        "Each subject is scored after calibrating on this data's other test subjects."
        if "calibrated" in methods
        else "Calibrated coverage needs two test subjects of 20 frames, so it was not measured."
    )
    lines = [aligned(rows), caveat]
    if stored := metrics["uncertainty"].get("stored_calibration"):
        lines.append(
            f"The model's stored radii cover {stored['coverage_90']:.1%} here, with a mean of "
            f"{stored['mean_radius_mm']:.1f} mm. That is a test only of people outside their "
            f"calibration, which was {stored['source']}."
        )
    if variances := metrics["homoscedastic_variances"]:
        listed = ", ".join(f"{task} {variance:.3g}" for task, variance in variances.items())
        lines.append(f"Learned homoscedastic variances: {listed}")
    return "\n".join(lines)
