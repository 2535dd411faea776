"""Folds that are groups lead with the pooled value, and weighted rows get weighted metrics."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from benchmarks import nulls
from mklrun.report import findings
from mklrun.report.tables import standard as tables
from mklrun.tasks.metrics import METRICS, WeightedMetric
from mklrun.tasks.predictions import Predictions
from mklrun.tasks.regression import Regression
from tests.defaults.designs import LEAVE_ONE_OUT, TWINS, study_of
from tests.helpers import classification

RIDGE = {"C": 1, "loss": "squared"}


def by_site(**changes):
    entry = nulls.sites_of_other_ages(np.random.default_rng(0))
    return study_of(entry["frame"], TWINS, {"groups": "group"}, model=RIDGE, **LEAVE_ONE_OUT, **changes)


def test_leave_one_site_out_leads_with_the_pooled_r2():
    study = by_site(metric="r2")
    a, b = (
        metrics.r2_score(own["label"].astype(float), own["score"])
        for _, own in study.run.predictions.groupby("constraint")
    )
    assert study.summary["r2_mean"].max() < 0 < max(a, b)
    first, second = tables.fit_table(study, "mine")[0].values[:2]
    assert (first.heading, first.cells, second.heading) == ("pooled", [f"{a:.3f}", f"{b:.3f}"], "test")
    row = study.paired.iloc[0]
    assert row["compared_by"] == "pooled_r2"
    assert row[["value", "reference_value", "difference"]].tolist() == pytest.approx([b, a, b - a])
    assert "pooled R²" in findings.metric_sentences(study)[0]
    assert "pooled R²" in findings.comparison_sentences(study)[0]


def test_on_equal_folds_the_pooled_error_has_the_corrected_t_test():
    study = by_site()
    errors = study.run.results.pivot(index="split", columns="constraint", values="test_error")
    differences = errors["b"] - errors["a"]
    t = differences.mean() / (differences.std() * np.sqrt(1 / 6 + 1 / 5))
    assert study.paired[["compared_by", "p"]].iloc[0].tolist() == [
        "pooled_error",
        pytest.approx(2 * stats.t.sf(abs(t), 5)),
    ]


def test_a_ranking_is_shown_pooled_and_tested_by_fold():
    frame = nulls.sites(np.random.default_rng(0))["frame"]
    study = study_of(frame, TWINS, {"groups": "group"}, metric="roc_auc", **LEAVE_ONE_OUT)
    row = study.paired.iloc[0]
    assert study.headline("mine")[1]
    assert row["value"] == pytest.approx(study.summary["roc_auc_mean"][1])
    assert f"pooled, {study.summary['pooled_roc_auc'][1]:.3f} against" in row["note"]


def test_without_predictions_the_run_says_how_to_pool():
    assert any("`predictions: true`" in text for text in findings.caution_sentences(by_site(predictions=False)))


@pytest.mark.parametrize("metric", [m for name, m in METRICS.items() if m.takes_weights and name != "c_index"])
@pytest.mark.parametrize("tasks", [1, 3])
def test_a_row_of_weight_two_counts_as_two_rows(metric, tasks):
    rng, task = np.random.default_rng(0), classification(max(2, tasks))
    y, scores = rng.integers(max(2, tasks), size=200), rng.normal(size=(tasks, 200))
    weights, probabilities = rng.integers(1, 4, 200), rng.dirichlet(np.ones(task.class_count), 200).T[-tasks:]
    predicted = Predictions(task if metric().suits(task) else Regression(), scores, probabilities)
    copies = np.repeat(np.arange(200), weights)
    expected = metric().of(y[copies], predicted[copies])
    assert WeightedMetric(metric=metric()).column_value(y, predicted, weights) == pytest.approx(expected)


def test_weighted_rows_get_weighted_metrics_beside_the_plain_ones():
    frame = nulls.plain(np.random.default_rng(0))["frame"].assign(w=np.arange(1, 81))
    study = study_of(frame, dataset={"weights": "w"}, split={"repeats": 1, "test_fraction": 0.5})
    tested, row = study.run.predictions, study.run.results.iloc[0]
    y, weights = tested["label"] == "1", frame["w"][tested["id"].astype(int)]
    assert row["weighted_roc_auc"] == pytest.approx(metrics.roc_auc_score(y, tested["score"], sample_weight=weights))
    assert row["weighted_error"] == pytest.approx(metrics.zero_one_loss(y, tested["score"] > 0, sample_weight=weights))
    assert row["roc_auc"] == pytest.approx(metrics.roc_auc_score(y, tested["score"]))
    assert "weighted" in [column.heading for column in tables.fit_table(study, "mine")[0].values]
    for unweighted in ({}, {"weights": "w", "test_frame": frame.assign(a=-frame["a"])}):
        assert study_of(frame, dataset=unweighted, split={"repeats": 1}).run.results.filter(like="weighted").empty
