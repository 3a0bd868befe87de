"""Checks of what a pipeline draws. Each also shows that it would reject a near miss."""

import pytest
from scipy import stats

from clipaug.plan.ops import all_ops


def ops_of(kind, plan):
    return [op for op in all_ops(plan._ops) if type(op) is kind]


def assert_rate(events, p):
    hits = sum(map(bool, events))
    assert stats.binomtest(hits, len(events), p).pvalue > 1e-3
    assert p in (0, 1) or stats.binomtest(hits, len(events), p + 0.1).pvalue < 1e-3


def assert_even(values, low, high):
    """Evenly spread, from one end to the other."""
    assert_spans(values, low, high)
    assert stats.kstest(values, "uniform", (low, high - low)).pvalue > 1e-3
    assert stats.kstest(values, "uniform", (low, 1.25 * (high - low))).pvalue < 1e-3


def assert_spans(values, low, high):
    assert (min(values), max(values)) == pytest.approx((low, high), abs=0.03 * (high - low))
