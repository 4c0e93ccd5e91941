"""`hgb datasets audit`: its outputs, the known faults of the real sets, and the committed cards."""

import json
import zipfile
from functools import cache
from pathlib import Path

import pytest
from click.testing import CliRunner

from hgb.cli import main
from hgb.datasets.registry import registry
from hgb.evaluation.audit import as_card, audit_dataset, describe_registered
from tests.hgb_files import small_files, write_folder

CARDS = Path(__file__).parents[2] / "datasets"

audit_once = cache(audit_dataset)


def findings_of(dataset):
    return {finding.check: finding for finding in audit_once(dataset).findings}


def audit(*arguments):
    return CliRunner().invoke(main, ["datasets", "audit", *map(str, arguments)])


def test_text_and_json_agree_and_warnings_exit_with_zero(tmp_path):
    files = small_files()
    folder = write_folder(tmp_path / "mine", {**files, "label.dat.test_full": files["label.dat.test"]})
    text, document = audit(folder), audit(folder, "--json")
    assert (text.exit_code, document.exit_code) == (0, 0)
    findings = json.loads(document.stdout)["findings"]
    assert (findings[0]["check"], findings[0]["verdict"]) == ("release", "warning")
    for finding in findings:
        row = f"{finding['verdict']} {finding['check'].replace('_', ' ')} {finding['summary'][:20]}"
        assert row in " ".join(text.stdout.split())


def test_a_misnamed_folder_is_audited_without_the_registered_sets_credits(tmp_path):
    report = audit_dataset(write_folder(tmp_path / "ACM"))
    assert (report.origin, report.cite, report.findings[0].verdict) == ("user", None, "warning")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["demo", "--json", "--card"], "not both"),
        (["dem"], "Did you mean demo?"),
        (["./demo", "--registry-only"], "Unknown registered dataset"),
    ],
)
def test_mistakes_get_a_message(arguments, message):
    result = audit(*arguments)
    assert result.exit_code != 0
    assert message in result.stderr


def test_names_stay_text_in_a_card(tmp_path):
    info = {"label.dat": {"0": {"0": "<img src=x> | [a](http://b)\n# `c`"}}}
    files = {**small_files(multi_label=True), "info.dat": json.dumps(info)}
    card = audit(write_folder(tmp_path / "__mine__", files), "--card").stdout
    assert card.startswith("# \\_\\_mine\\_\\_\n")
    assert r"\<img src=x\> \| \[a\](http\://b) \# \`c\`" in card
    assert str(tmp_path) not in card


def test_a_card_from_the_registry_says_that_nothing_was_checked():
    card = audit("freebase", "--card", "--registry-only").stdout
    assert "has not been audited" in card
    assert "## Audit" not in card


def test_every_card_is_of_a_registered_set():
    assert {path.name for path in CARDS.iterdir()} == {"README.md", *(f"{name}.md" for name in registry())}


@pytest.mark.parametrize("name", registry())
def test_the_committed_card_is_current(name, request):
    spec = registry()[name]
    if spec.origin in ("official", "rebuilt"):
        request.getfixturevalue("real_data")
    report = describe_registered(name) if spec.origin == "unverified" else audit_once(name)
    assert (CARDS / f"{name}.md").read_text(encoding="utf-8") == as_card(report) + "\n"


def test_acm_leaks_its_labels_through_ids(real_data):
    found = findings_of("ACM")["id_leak"]
    assert found.verdict == "warning"
    assert round(found.figures["majority"], 3) == 0.343
    # Breaking ties by the row order of label.dat gives 98.0%. The audit takes the lower id.
    assert found.figures["accuracy"] == 2070 / 2118


@pytest.mark.parametrize("name", ["DBLP", "IMDB", "demo"])
def test_true_labels_are_not_called_shuffled(name, real_data):
    assert findings_of(name)["shuffled_labels"].verdict == "ok"


def test_dblp_has_informative_ids_but_no_leak(real_data):
    found = findings_of("DBLP")["id_leak"]
    assert (found.verdict, found.figures["accuracy"]) == ("note", 1660 / 2840)


def test_amazon_has_reverse_edges_in_train(real_data):
    found = findings_of(real_data.parent / "local" / "amazon-rebuilt")["reverse_edges"]
    assert found.verdict == "warning"
    assert (found.figures["same_relation"], found.figures["test_edges"]) == (3180, 14746)


def test_lastfm_rewards_pairs_without_a_shared_neighbour(real_data):
    found = findings_of("LastFM")["shared_neighbour"]
    assert (found.verdict, found.figures["rule"]) == ("warning", "no shared neighbour")
    assert round(found.figures["roc_auc"], 3) == 0.709


@pytest.mark.parametrize(
    ("labels", "shuffled", "unlabelled", "cause"),
    [("label.dat.test_full", "warning", 0, "shuffled"), ("label.dat.test", "ok", 1420, "half of the test")],
)
def test_the_2022_release_of_dblp(labels, shuffled, unlabelled, cause, real_data, tmp_path):
    with zipfile.ZipFile(real_data.parent / "traps" / "DBLP-2022.zip") as archive:
        files = {name: archive.read(f"DBLP/{name}") for name in ("node.dat", "link.dat", "label.dat")}
        files["label.dat.test"] = archive.read(f"DBLP/{labels}")
    # Only authors' features matter to the audit, and the others take seconds to parse.
    rows = (line.split(b"\t") for line in files["node.dat"].splitlines())
    files["node.dat"] = b"\n".join(b"\t".join(row if row[2] == b"0" else row[:3]) for row in rows)
    found = findings_of(write_folder(tmp_path / "bibliography", files))
    assert found["shuffled_labels"].verdict == shuffled
    assert found["split_overlap"].figures["in_neither"] == unlabelled
    assert found["release"].verdict == "warning"
    assert cause in found["release"].summary


def test_aminer_leaks_its_labels_through_ids(real_data):
    found = findings_of("AMiner")["id_leak"]
    assert found.verdict == "warning"
    assert [round(found.figures[key], 3) for key in ("accuracy", "majority")] == [0.998, 0.546]


@pytest.mark.parametrize(("name", "count"), [("GATNE-Amazon", 2991 + 189), ("GATNE-Twitter", 5946 + 345)])
def test_gatnes_sets_have_reverse_edges_in_train_and_validation(name, count, real_data):
    found = findings_of(name)["reverse_edges"]
    assert (found.verdict, found.figures["same_relation"]) == ("warning", count)
