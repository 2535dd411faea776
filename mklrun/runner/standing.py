"""Whether a study meets the terms under which a bound is a guarantee."""

from mklrun.runner.inputs import Inputs


def sampling_flaw(inputs: Inputs) -> str:
    """Why the rows are not independent draws that the kernels have not seen, or ''."""
    flaws = {
        "stratified splits are not independent draws": inputs.config.split.stratify,
        "rows of one group are not independent draws": inputs.data.groups is not None,
        "most test rows are training rows too": inputs.data.test_repeats_training,
        "a repaired kernel depends on every row": any(getattr(r.family, "repair", False) for r in inputs.recipes),
    }
    return next((reason for reason, present in flaws.items() if present), "")


def kernel_dependence(inputs: Inputs, m: int) -> str:
    """What the first m kernels took from the rows that a bound is evaluated on, or ''."""
    config, features, recipes = inputs.config, inputs.data.features, inputs.recipes[:m]
    if config.approximation:
        return "the approximation's landmarks were drawn from the training rows"
    if config.bounds.calibration:
        return ""
    numeric = any(recipe.family.reads == "numbers" for recipe in recipes)
    fitted = {
        "the scaling was": numeric and config.preprocess != "none",
        "category codes or missing values were": numeric
        and bool(features.names("category") or features.missing_cells() or inputs.fills_absent_views),
        "kernel widths or normalisation were": any(recipe.depends_on_data() for recipe in recipes),
    }
    what = next((what for what, present in fitted.items() if present), None)
    return f"{what} fitted on the training rows; set `bounds.calibration`" if what else ""
