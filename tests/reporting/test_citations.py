"""`hgb cite`"""

import json
import re
from pathlib import Path

import bibtexparser
import pytest
import yaml
from click.testing import CliRunner

import hgb
from hgb.cli import main
from hgb.datasets.registry import registry
from hgb.loading import find_model, model_names
from hgb.reporting import citations
from tests.hgb_files import write_folder

KNOWN = citations.references()
ALWAYS = {"hgb", "lv2021progress"}


class Mine(hgb.models.GCN):
    pass


def parsed(text):
    library = bibtexparser.parse_string(text)
    assert not library.failed_blocks
    assert text.count("@") == len(library.entries)  # BibTeX itself would start an entry at any other
    return library.entries_dict


def test_every_model_and_dataset_has_its_entries_or_needs_none():
    assert KNOWN["models"].keys() == set(model_names())
    assert all(keys or find_model(name).floor for name, keys in KNOWN["models"].items())
    assert KNOWN["datasets"].keys() == registry().keys()
    for name, keys in KNOWN["datasets"].items():
        assert bool(keys) == (registry()[name].origin != "synthetic")
        card = re.findall(r"(\w+) (?:et al|and).*?(\d{4})", registry()[name].cite or "")
        if name.endswith("-semi"):  # which does not use the splits of the card's last paper
            card.pop()
        for author, year in card:
            assert any(key.startswith(author.lower() + year) for key in keys), name
    used = {
        key for part in ("methods", "models", "datasets") for keys in KNOWN[part].values() for key in keys
    }
    assert used == KNOWN["entries"].keys()


def test_every_entry_parses_and_fits_its_key():
    entries = parsed("\n".join(citations._bibtex(*each) for each in KNOWN["entries"].items()))
    assert entries.keys() == KNOWN["entries"].keys()
    for key, entry in entries.items():
        if key != "hgb":
            surname = re.sub(r"\\.|\W", "", entry["author"].split(" and ")[0].split()[-1]).lower()
            assert key.startswith(surname + entry["year"])
            assert {"article": "journal", "inproceedings": "booktitle"}[entry.entry_type] in entry


def test_hgb_is_cited_as_its_citation_file_says():
    stated = yaml.safe_load((Path(__file__).parents[2] / "CITATION.cff").read_bytes())
    entries, paper = parsed(hgb.cite()), stated["references"][0]
    assert entries.keys() == ALWAYS
    assert entries["hgb"]["note"] == f"Version {hgb.__version__}"
    assert entries["lv2021progress"]["title"] == f"{{{paper['title']}}}"
    authors = [f"{each['given-names']} {each['family-names']}" for each in paper["authors"]]
    assert entries["lv2021progress"]["author"] == " and ".join(authors)


def test_a_subclass_cites_its_base_and_a_users_names_make_no_entry(tmp_path):
    data = write_folder(tmp_path / "@misc{x,}")
    hgb.run(Mine, data, settings={"epochs": 1, "layers": 3, "ortho": True}, out=tmp_path / "run")
    text = CliRunner().invoke(main, ["cite", str(tmp_path / "run")]).stdout
    assert parsed(text).keys() == ALWAYS | {"kipf2017gcn", "guo2022orthogonal"}
    assert text.endswith("yourself: Mine; _misc_x,_\n")


def test_a_comparison_cites_the_rows_of_its_table(tmp_path, jobs):
    options = {"seeds": 1, "settings": {"epochs": 1, "features": "all"}}
    shop, out = write_folder(tmp_path / "shop"), tmp_path / "out"
    hgb.compare(["gat"], [shop], out, floors=False, **options)
    hgb.compare([{"model": "gcn", "name": "Ours"}], [shop], out, trials=1, **options)
    floors = {"zhou2003consistency", "pedregosa2011sklearn"}
    assert parsed(hgb.cite(out)).keys() == ALWAYS | floors | {"kipf2017gcn", "akiba2019optuna"}


def test_stored_rows_and_an_official_set(tmp_path, real_data, jobs):
    hgb.compare(["majority"], ["DBLP"], tmp_path, seeds=2, floors=False, stored=["hgt+ortho"], presets=True)
    assert parsed(hgb.cite(tmp_path)).keys() == ALWAYS | {
        *("hu2020hgt", "guo2022orthogonal", "ji2010transductive", "gao2009consensus")
    }


def test_a_copy_of_a_set_is_known_by_its_content_and_an_old_run_by_its_release(tmp_path):
    result = json.loads((Path(__file__).parents[1] / "runner/stored/v1/result.json").read_bytes())
    result |= {"dataset": "mine", "dataset_fingerprint": registry()["DD"].fingerprint}
    (tmp_path / "result.json").write_text(json.dumps(result))
    assert "dobson2003enzyme" in (entries := parsed(hgb.cite(tmp_path)))
    assert entries["hgb"]["note"] == "Version 0.1.0"


@pytest.mark.parametrize("content", [None, "[]", '{"schema_version": 1}', "{"])
def test_another_folder_is_refused(content, tmp_path):
    if content:
        (tmp_path / "result.json").write_text(content)
    with pytest.raises(hgb.HGBError, match=r"result\.json" if content else "no finished run"):
        hgb.cite(tmp_path)
