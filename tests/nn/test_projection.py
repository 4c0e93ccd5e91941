import numpy as np
import torch
from scipy import sparse

from hgb.core.graph import Graph
from hgb.nn.projection import TypeProjection


def test_every_kind_of_feature_acts_as_its_dense_matrix(backend):
    x = np.array([[0, 2, 0], [0, 0, 0], [-1, 0, 3], [0, 0, 1]], np.float32)
    features = {"dense": x, "sparse": sparse.csr_array(x), "onehot": None}
    projection = TypeProjection(Graph(dict.fromkeys(features, 4), {}, features), width=5)
    matrices = [torch.tensor(x), torch.tensor(x), torch.eye(4)]
    expected = [
        matrix @ part.weight + part.bias for matrix, part in zip(matrices, projection.maps, strict=True)
    ]
    torch.testing.assert_close(projection(), torch.cat(expected))


def test_a_million_one_hot_nodes_are_a_lookup():
    assert TypeProjection(Graph({"a": 10**6}, {}, {"a": None}), width=2)().shape == (10**6, 2)
