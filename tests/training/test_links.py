import numpy as np
import pytest
import torch

import hgb
from hgb.loading import find_model, task_configs
from hgb.training.fit import Hardware, Predictor, build


def untrained(name="gcn", **settings):
    spec, problem = find_model(name), hgb.load_dataset("demo-links").problem(0)
    torch.manual_seed(0)
    return build(spec, problem, task_configs(spec)[problem.task.name](**settings), Hardware.choose()).eval()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *(("gcn", {"decoder": decoder}) for decoder in ("dot", "distmult", "bilinear")),
        *((floor, {}) for floor in ("random", "popularity", "common_neighbours")),
    ],
)
def test_ranking_all_tails_uses_the_scores_of_single_pairs(name, settings):
    pipeline = untrained(name, **settings)
    predict = Predictor(pipeline, Hardware.choose(), 0)
    queries = np.random.default_rng(0).permutation(pipeline.problem.valid.queries)
    scores, score_tails = predict(queries), predict.tail_scorer()
    for position in range(len(pipeline.task.relations)):
        rows = queries[:, 0] == position
        _, heads, tails = queries[rows].T
        everything = score_tails(position, heads)
        assert everything.shape[1] == pipeline.tail_counts[position]
        np.testing.assert_allclose(
            everything[np.arange(len(heads)), tails], scores[rows], rtol=1e-4, atol=1e-7
        )


def test_distmult_is_diagonal():
    decoder = untrained(decoder="distmult", hidden=3).decoder
    torch.testing.assert_close(decoder.all_pairs(1, torch.eye(3), torch.eye(3)), decoder.weight[1].diag())


def test_an_epoch_pairs_each_link_with_one_new_negative_of_the_right_type(monkeypatch):
    pipeline = untrained(batch_size=500, loss="bce")
    batches, add_negatives = [], pipeline._with_negatives
    monkeypatch.setattr(
        pipeline, "_with_negatives", lambda links: batches.append(add_negatives(links)) or batches[-1]
    )
    steps = len([*pipeline.training_steps(), *pipeline.training_steps()]) // 2
    first, second = batches[:steps], batches[steps:]
    links = np.concatenate([batch.queries[batch.targets] for batch in first])
    negatives = np.concatenate([batch.queries[~batch.targets] for batch in first])

    assert len(first[0]) == 1000
    assert sorted(links.tolist()) == sorted(pipeline.problem.train.queries.tolist())
    assert (negatives[:, :2] == links[:, :2]).all()
    for position, count in enumerate(pipeline.tail_counts):
        tails = negatives[negatives[:, 0] == position, 2]
        assert 0 <= tails.min() < 0.05 * count < 0.95 * count < tails.max() < count
    assert (first[0].queries != second[0].queries).any()


@pytest.mark.parametrize(("negatives", "fixed"), [("uniform", False), ("two_hop", True)])
def test_validation_negatives(negatives, fixed):
    pipeline = untrained(valid_negatives=negatives, loss="bce", stop_on="loss")
    assert (pipeline.validation_costs() == pipeline.validation_costs()) == fixed


def test_stopping_can_watch_a_sum_of_metrics():
    pipeline = untrained(valid_negatives="two_hop", stop_on="roc_auc,mrr,roc_auc+mrr")
    with torch.no_grad():
        auc, mrr, both = pipeline.validation_costs()
    assert both == auc + mrr < -1
