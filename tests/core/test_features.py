import numpy as np
import pytest

from hgb import HGBError
from hgb.core.features import feature_inputs, select_features
from hgb.core.graph import Graph

GIVEN = np.ones((2, 3), np.float32)
GRAPH = Graph(
    {"author": 2, "paper": 2, "term": 2, "venue": 2},
    {},
    {"author": GIVEN, "paper": GIVEN, "term": GIVEN, "venue": None},
)


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        (["0", "all", "ALL"], "given given given onehot"),
        (["1", "author:zeros"], "given zeros zeros zeros"),
        (["2", "author", "Author:one-hot"], "given onehot onehot onehot"),
        (["3", "none"], "onehot onehot onehot onehot"),
        (["4", "term:onehot"], "onehot onehot given onehot"),
        (["5", "term:zeros"], "zeros zeros given zeros"),
        (["author, venue:zeros"], "given zeros zeros onehot"),
    ],
)
def test_names_and_codes(choices, expected):
    for choice in choices:
        assert list(feature_inputs(GRAPH, choice).values()) == expected.split()


def test_substitutes_take_no_memory():
    features = select_features(GRAPH, "author,venue:zeros").features
    assert features["author"] is GIVEN
    assert (features["paper"].shape, features["paper"].nnz) == ((2, 10), 0)
    assert features["venue"] is None


@pytest.mark.parametrize(
    ("choice", "message"),
    [("autor", "Did you mean author"), ("author:ones", "onehot, zeros"), ("6", "'6'"), ("", "Choose from")],
)
def test_bad_choices(choice, message):
    with pytest.raises(HGBError, match=message):
        feature_inputs(GRAPH, choice)
