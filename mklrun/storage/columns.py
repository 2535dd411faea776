"""The columns of a run's tables. A new column of results.csv is listed once, in `RESULT_COLUMNS`."""

FIGURE = "figure"  # a report averages it over the splits
TEXT = "text"  # it is read as text even if it looks like a number
FLAG = "flag"  # any other column that is not averaged


def _of(kind: str, *names: str) -> dict[str, str]:
    return dict.fromkeys(names, kind)


CELL_COLUMNS = ("dataset", "split", "m", "constraint", "loss", "C", "lambda")  # then a column for each varied key
RESULT_COLUMNS = {
    **_of(FIGURE, "C_chosen", "n_train", "n_test"),
    "backend": FLAG,
    "seconds": FIGURE,
    "status": FLAG,
    "message": TEXT,
    **_of(FIGURE, "objective", "gap", "aKa", "aKa_scaled", "aKa_harmonic", "aKa_meyer_honorio", "margin", "n_support"),
    **_of(FIGURE, "train_error", "test_error", "balanced_accuracy", "roc_auc", "tp_at_1fp", "r2", "n_kernels_used"),
    **_of(FIGURE, "stationarity", "solves", "kernel_queries", "B2", "ratio_harmonic", "ratio_meyer_honorio"),
    **_of(FIGURE, "lambda_min", "lambda_max", "effective_dimension", "alignment"),
    **_of(FLAG, "task", "multiclass", "baseline"),
    **_of(TEXT, "model", "chosen", "route"),
    **_of(FIGURE, "generalization_gap", "sensitivity", "specificity", "mae"),
    **_of(TEXT, "positive_class", "predicts_only"),
    **_of(FIGURE, "theta_sum", "theta_norm"),
    "theta_p": FLAG,
    "log_loss": FIGURE,
    "remedy": TEXT,
    "aKa_best_single": FIGURE,
}
BOUND_COLUMNS = (
    *("bound", "value", "standing", "vacuous", "empirical", "complexity", "confidence", "delta"),
    *("note", "remedy", "kl", "gibbs", "unit_complexity", "theory", "rho"),
)
WEIGHT_COLUMNS = ("class", "kernel", "theta", "index", "name", "view")
PREDICTION_COLUMNS = ("id", "label", "prediction")  # then the scores, any probabilities, and the group
PERMUTED_COLUMNS = ("permutation", "statistic", "value", "splits")
PERMUTED_WEIGHT_COLUMNS = ("permutation", "index", "share", "splits")
TARGET_COLUMNS = ("target", "splits")  # then the metrics, C and the weights
DETAIL_COLUMNS = {  # of the tables that hold one detail of each cell
    "ablations": ("name", "fit", "status", "value", "test_error"),
    "ablation_predictions": ("name", "fit", "id"),  # then the scores, and any probabilities
    "alignments": ("first", "second", "alignment"),
    "map": ("id", "label", "part", "component_1", "component_2"),
}
CLASS_COLUMNS = ("class", "aKa", "n_support", "test_error", "bound_holdout", "standing_holdout")
KERNEL_COLUMNS = (
    *("kernel", "optimum", "optimum_C_factor", "trace", "lambda_min", "lambda_max", "effective_dimension", "alignment"),
)
# Those that only some studies have, or that the report adds.
OTHER_COLUMNS = (
    *("approximation", "rank", "d_eff_lower", "d_eff_estimate", "bayes_error"),
    *("method", "setting", "bound", "curve", "aKa_unit_weight"),
)

DESCRIPTIVE_COLUMNS = tuple(name for name, kind in RESULT_COLUMNS.items() if kind != FIGURE)  # of results.csv
TEXT_COLUMNS = (  # of any table
    *("dataset", "constraint", "class", "kernel", "note", "group", "name", "view", "feature", "target"),
    *PREDICTION_COLUMNS,
    *(name for name, kind in RESULT_COLUMNS.items() if kind == TEXT),
)
