"""The kernel that runs an encoding's steps, beside NumPy."""

import numpy as np
from numpy.testing import assert_allclose

from deltarule.model.steps import Fill, Formula, Interpolate, Program, Wrap


def test_codes_give_the_same_features_from_a_table_as_from_a_search():
    line = Interpolate((1, 2, 5, 9), (0.5, -1, 2, 7))
    codes = np.random.default_rng(0).integers(12, size=1000).astype(float)
    features = Program([Formula([line]), Formula([line], codes=12), Formula([Wrap(4), line], codes=12)])
    plain, wrapped = (np.interp(x, line.knots, line.values) for x in (codes, codes % 4))
    assert_allclose(features(codes[None]), np.c_[plain, plain, wrapped], rtol=1e-6)


def test_a_gap_passes_through_a_line_to_be_filled():
    features = Program([Formula([Interpolate((0, 2), (0, 1)), Fill(-3)])])
    assert features(np.array([[np.nan, 1, 5]])).ravel().tolist() == [-3, 0.5, 1]
