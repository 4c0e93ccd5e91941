"""A trained model on a set whose labels are split by time."""

import logging
from datetime import date

import numpy as np
import pandas as pd
import pytest

import hgb
from hgb.models.sage import SAGE
from hgb.reporting.relations import removals
from hgb.runner.reopen import reopened
from hgb.training.signals import forward_signals
from tests.runner.test_predict import column, predicted, refused
from tests.timed_tables import LAST_VISIT, MONTHS, shop, users, visits

QUICK = {"epochs": 2, "hidden": 8}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("as_of")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HGB_HOME", str(folder / "home"))
        hgb.import_dataset(shop(), "shop")
        return folder, hgb.run("sage", "shop", settings=QUICK, floors=False, out=folder / "run")


@pytest.fixture
def run(trained):
    hgb.import_dataset(shop(), "shop")
    return trained[0] / "run"


def same(one, other):
    pd.testing.assert_frame_equal(one.reset_index(drop=True), other.reset_index(drop=True), atol=1e-5)


def later_shop(**split):
    new = pd.DataFrame({"user": ["u0@x", "u12@x"], "page": [0, 9], "at": "2024-08-02"})
    return shop(users(13)[::-1], pd.concat([new, visits()[::-1]]), **split)


def test_by_default_every_subject_is_answered_as_of_the_latest_row(run, caplog):
    rows = predicted(run)
    assert list(rows[0])[:3] == ["id", "time", "class"]
    assert sorted(column(rows, "id")) == sorted(users()["id"])
    assert set(column(rows, "time")) == {LAST_VISIT}
    assert not [each for each in caplog.records if each.levelno >= logging.WARNING]


def test_the_examples_score_as_the_run_did_and_other_times_are_refused(run, trained):
    evaluator, examples = hgb.Evaluator("shop"), hgb.predict(run, at="examples")
    assert evaluator.score(examples) == pytest.approx(trained[1]["runs"][0]["test"])
    same(hgb.predict(run, at=MONTHS[5]), examples[examples["time"] == MONTHS[5]])
    assert list(hgb.predict(run, at="examples", ids=["u3@x"])["time"]) == MONTHS
    for at in (None, MONTHS[5]):
        with pytest.raises(hgb.HGBError, match="--at examples"):
            evaluator.score(hgb.predict(run, at=at))


def test_an_earlier_time_has_only_its_subjects_and_warns_of_hindsight(run, caplog):
    assert len(hgb.predict(run, at=date(2024, 2, 1))) == 10
    assert "have seen what came after 2024-02-01" in caplog.text
    assert "exists only from 2024-03-01" in refused(run, "--at", "2024-02-01", "--id", "u11@x")
    assert "Even the first user" in refused(run, "--at", "2001-01-01")
    assert "day or its month first" in refused(run, "--at", "1/2/2024")


def test_newer_rows_change_later_answers_and_no_earlier_one(run):
    before = hgb.predict(run)
    same(hgb.predict(run, dataset=later_shop(), at=LAST_VISIT), before)
    same(hgb.predict(run, dataset=later_shop(until=LAST_VISIT)), before)
    today = hgb.predict(run, dataset=later_shop())
    assert (list(today["id"]), set(today["time"])) == ([*before["id"], "u12@x"], {"2024-08-02"})
    moved = ~np.isclose(today["p_stays"][:-1], hgb.predict(run, at="2024-08-02")["p_stays"], atol=1e-6)
    assert moved[0]

    hgb.import_dataset(later_shop(), "shop", overwrite=True)
    same(hgb.predict(run), today)
    assert set(hgb.predict(run, at="examples")["time"]) == set(MONTHS[4:])


def test_newer_rows_without_their_times_are_refused(run):
    newer = later_shop()
    newer["edges"]["visits"]["time"] = "none"
    with pytest.raises(hgb.HGBError, match="user-visits-page had a time"):
        hgb.predict(run, dataset=newer)


def test_embeddings_are_the_subjects_states_at_that_time(run):
    early, late = (hgb.predict(run, embeddings="user", at=at, ids=["u0@x"]) for at in (MONTHS[4], None))
    assert list(early.columns[:3]) == ["id", "time", "e0"]
    assert not np.allclose(early.iloc[:, 2:], late.iloc[:, 2:])
    assert "--embeddings user" in refused(run, "--embeddings", "page")


def test_a_refit_answers_as_of_the_latest_row_and_is_never_scored(run, tmp_path):
    hgb.import_dataset(later_shop(), "shop", overwrite=True)
    assert hgb.refit(run, tmp_path)["examples"] == 68
    assert len(hgb.predict(tmp_path)) == 13
    assert "every example" in refused(tmp_path, "--at", "examples")


def test_a_removed_relation_and_the_signals_are_measured_on_each_examples_past(run):
    with reopened(run, 0, None, None, None, "cpu") as (data, model):
        (removal,), _ = removals(model, data.problem(0), 5)
        assert removal.scores is not None, removal.why_not
        assert None not in forward_signals(model.model).values()


@pytest.mark.parametrize(("model", "settings"), [("rgcn", QUICK), ("linear", {})])
def test_a_value_after_until_is_answered_from_the_subjects_features_and_the_lag(tmp_path, model, settings):
    hgb.import_dataset(shop(task="regression", until=MONTHS[4]), "cut")
    result = hgb.run(model, "cut", settings=settings, floors=False, out=tmp_path)
    examples = hgb.predict(tmp_path, at="examples")
    assert set(examples["time"]) == set(MONTHS[4:])
    assert hgb.Evaluator("cut").score(examples) == pytest.approx(result["runs"][0]["test"])
    assert set((today := hgb.predict(tmp_path))["time"]) == {MONTHS[4]}
    assert not np.allclose(today["prediction"], hgb.predict(tmp_path, at="2030-01-01")["prediction"])
    older = hgb.predict(tmp_path, dataset=shop(users().assign(age=99), until=MONTHS[4]))
    assert not np.allclose(today["prediction"], older["prediction"])


def test_rgcn_without_a_self_term_embeds_each_subject_by_its_neighbours(run, tmp_path):
    hgb.run("rgcn", "shop", settings=QUICK | {"self_term": False}, floors=False, out=tmp_path)
    assert hgb.predict(tmp_path, embeddings="user").iloc[:, 2:].std().max() > 1e-3


class Own(SAGE):
    """Probed before it gets newer rows, as no built-in model is."""


def test_an_own_model_takes_newer_tables_that_have_no_labels_and_no_split(run, tmp_path):
    hgb.run(Own, "shop", settings=QUICK, floors=False, out=tmp_path)
    newer = {key: later_shop()[key] for key in ("nodes", "edges")}
    same(hgb.predict(tmp_path, model=Own, dataset=newer, at=LAST_VISIT), hgb.predict(tmp_path, model=Own))


class Fixed(SAGE):
    inductive = False


def test_a_model_that_takes_no_newer_data_answers_as_of_any_time(run, tmp_path):
    hgb.run(Fixed, "shop", settings=QUICK, floors=False, out=tmp_path)
    assert len(hgb.predict(tmp_path, model=Fixed)) == 12
    with pytest.raises(hgb.HGBError, match="takes no new nodes"):
        hgb.predict(tmp_path, model=Fixed, dataset=later_shop())


def test_a_set_without_times_takes_no_time(tmp_path):
    hgb.run("majority", "demo", out=tmp_path)
    assert "split by time" in refused(tmp_path, "--at", "2024-01-01")


def test_a_mistyped_year_is_not_taken_for_the_latest_time(run):
    typo = shop(rows=pd.concat([visits(), visits()[:1].assign(at="2042-07-01")]))
    with pytest.raises(hgb.HGBError, match=rf"is 2042-07-01, but all except 1 .*--at {LAST_VISIT}"):
        hgb.predict(run, dataset=typo)
    same(hgb.predict(run, dataset=typo, at=LAST_VISIT), hgb.predict(run))


def test_a_time_within_a_day_of_dated_rows_warns(run, caplog):
    hgb.predict(run, at=f"{LAST_VISIT}T09:00")
    assert f"read all its rows of {LAST_VISIT}" in caplog.text
