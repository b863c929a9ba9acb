"""Each column gets one kind and one role, and none is lost on its way to the study."""

import numpy as np
import pandas as pd
import pytest

from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import Manifest
from depool_ray.grid.load import load_grid
from depool_ray.importers.columns import OWN_TEXT, kind_of
from depool_ray.importers.reading import Reading
from depool_ray.importers.registry import read_corpus
from depool_ray.problems import ProblemKind
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location

IDS = [f"p{number}" for number in range(40)]
LABELS = [number % 2 for number in range(40)]
DAYS = pd.date_range("2024-01-10", periods=40)


def csv(**columns):
    return pd.DataFrame({"speaker": IDS, "label": LABELS} | columns).to_csv(index=False)


def roles(corpus):
    return {column.name: column.role for column in corpus.columns}


def values(corpus, name):
    return [example.attributes.get(name) for example in corpus.examples]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([str(1 + n % 8) for n in range(40)], "group"),
        ([str(n % 2 * 0.5) for n in range(40)], "group"),
        ([str(101 + n % 20) for n in range(40)], "number"),
        ([f"{900 + 37 * n:,}" for n in range(40)], "number"),
        ([f"{8 + n // 4}:{n % 4 * 15:02}" for n in range(40)], "number"),
        (list(DAYS.strftime("%d %b %Y")), "date"),
        ([f"{name}_take{n}.txt" for n, name in enumerate(IDS)], "group"),
        ([f"coughed {n} times" if n < 15 else "" for n in range(40)], "group"),
        ([f"coughed {n + 50} times" for n in range(40)], None),
        ([f"{70 + n} kg" for n in range(40)], None),
    ],
)
def test_a_kind_comes_from_the_cells_under_any_title(shelf, cells, kind):
    assert kind_of(cells, IDS) == kind
    for title in ("site", "phq_total", "notes"):
        if kind is None:
            with pytest.raises(BadInput, match=rf"`ignore: \[{title}\]`"):
                shelf.read(csv(**{title: cells}), [])
        else:
            [column] = shelf.read(csv(**{title: cells}), []).columns
            assert (column.name, column.kind, column.role) == (title, kind, "rival")


def test_a_column_without_a_title_is_a_rival_unless_it_numbers_the_rows(shelf):
    sites = ["campus", "ward"] * 20
    table = pd.DataFrame({"speaker": IDS, "": sites, "label": LABELS}).to_csv()
    corpus = shelf.read(table, [])
    assert (roles(corpus), values(corpus, "column 3")) == ({"column 3": "rival"}, sites)
    assert roles(shelf.read(table, [], ignore="column 3")) == {"column 3": "ignored"}


@pytest.mark.parametrize("voices", [("PAR", "INV"), ("SPEAKER_00", "SPEAKER_01"), ("A", "B")])
def test_rows_of_several_voices_are_refused_until_keep_chooses(shelf, voices):
    table = "speaker,label,who,text\na,1,{},yes\na,1,{},why\n".format(*voices)
    with pytest.raises(BadInput, match=f"keep: {{who: {voices[0]}}}"):
        shelf.read(table, ["text"])
    assert shelf.read(table, ["text"], keep={"who": voices[0]}).examples[0].text == "yes"


def test_a_group_is_one_however_it_is_typed(shelf):
    sites = ["ward", "Ward", "ward.", "\uff57ard", "campus"] * 8
    assert values(shelf.read(csv(site=sites), []), "site") == (["ward"] * 4 + ["campus"]) * 8
    assert len(shelf.read(csv(site=sites), [], keep={"site": "ward"}).examples) == 32


def test_thousands_are_read_as_their_table_means_them(shelf):
    corpus = shelf.read(csv(income=[f"{900 + 37 * n:,}" for n in range(40)]), [])
    assert values(corpus, "income") == [900 + 37 * n for n in range(40)]


def test_one_refusal_gives_the_whole_line_for_all_free_text(shelf):
    table = csv(
        Name=[f"Ann {n + 50}" for n in range(40)], mrn=[f"M-{n}x" for n in DAYS.day_of_year]
    )
    with pytest.raises(BadInput, match=r"`ignore: \[Name, mrn\]`"):
        shelf.read(table, [], ignore=["Name"])
    corpus = shelf.read(table, [], ignore="name", categorical="mrn")
    assert roles(corpus) == {"name": "ignored", "mrn": "rival"}
    assert len(set(values(corpus, "mrn"))) == 40


def test_notes_count_by_what_speakers_share_and_keep_nothing_private(shelf):
    notes = ["noisy ward"] * 6 + [f"lost her job in {1990 + n}" for n in range(8)] + [""] * 26
    read = values(shelf.read(csv(notes=notes), []), "notes")
    assert read == ["noisy ward"] * 6 + [OWN_TEXT] * 8 + [None] * 26


def test_rows_that_differ_count_by_their_shares_or_their_mean(shelf):
    rows = pd.DataFrame({"speaker": np.repeat(IDS, 4), "label": np.repeat(LABELS, 4)})
    rows["task"] = ["read", "Read", "read", "talk"] * 40
    rows["gain"] = np.arange(160) / 2
    rows["rater"] = [101, 101, 132, 132] + [110 + n % 10 for n in range(156)]
    rows["seen"] = pd.date_range("2024-01-01", periods=80).repeat(2)
    rows["by phone"] = ["x", "x", "x", ""] * 40
    assert shelf.read(rows.to_csv(index=False), []).examples[0].attributes == {
        "task": {"read": 0.75, "talk": 0.25},
        "gain": 0.75,
        "rater": {"101": 0.5, "132": 0.5},
        "seen": {"2024-01-01": 0.5, "2024-01-02": 0.5},
        "by phone": "x",
        "by phone (share filled)": 0.75,
    }


def test_the_order_of_visits_is_a_rival_and_so_are_names_that_say_more(shelf):
    rows = [f"p{n},{visit},{DAYS[n + 3 * visit].date()}" for n in range(20) for visit in (1, 0)]
    table = "\n".join(["speaker,label,date", *rows])
    corpus = shelf.read(table, [], columns={"visit": "date"})
    assert [(c.name, c.kind) for c in corpus.columns] == [
        ("visit", "number"),
        ("visit name", "date"),
    ]
    assert values(corpus, "visit") == [1, 0] * 20
    corpus = shelf.read(table, [], columns={"visit": "date"}, ignore="visit", symptoms="visit name")
    assert roles(corpus) == {"visit": "ignored", "visit name": "symptom"}


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("wav/*/{speaker}.wav", "wav/{sorted}/{id}.wav", {"folder 1": "rival"}),
        ("**/{speaker}.wav", "a/{id}/{mixed}/{id}.wav", {"folder 2": "rival"}),
        ("{speaker}_*.wav", "{id}_{mixed}2.wav", {"file name": "rival"}),
        ("{speaker}_*.wav", "{id}_{sorted}.wav", {"file name": "rival"}),
        ("{speaker}_*.wav", "{id}_mic{label}.wav", {"file name": "rival"}),
        (None, "{id}_room-{room}.wav", {"file name": "rival"}),
        (None, "{id}_class{label}.wav", {}),
        (None, "{id}_take1.wav", {}),
        ("{speaker}_*.wav", "{id}_rec{serial}.wav", {}),
        ("{speaker}/*.wav", "{id}/1.wav", {}),
        ("*/{speaker}.wav", "{label}/{id}.wav", {}),
        (None, "{mixed}/{id}.wav", {"folder 1": "rival"}),
        (None, "{sorted}/{id}.wav", {"folder 1": "rival"}),
        (None, "{named}/{id}.wav", {"folder 1": "outcome"}),
        ("*/{speaker}.wav", "{named}/{id}.wav", {"folder 1": "rival"}),
        (None, "{named}-{mixed}/{id}.wav", {"folder 1": "rival"}),
    ],
)
def test_what_the_paths_say_is_a_column(shelf, pattern, path, expected):
    paths = []
    for name, label in zip(IDS, LABELS, strict=True):
        places = {"sorted": ["campus", "ward"][label], "mixed": ["hall", "booth"][len(paths) < 15]}
        places |= {"room": len(paths) // 15 + 1, "serial": 100 + len(paths)}
        paths.append(path.format(id=name, label=label, named=["HC", "MDD"][label], **places))
    shelf.touch(*paths)
    corpus = shelf.read(csv(), audio=pattern) if pattern else shelf.read(csv(audio=paths))
    assert roles(corpus) == expected


def test_a_device_keeps_its_number_in_a_file_name_and_a_take_does_not(shelf):
    for name, label in zip(IDS, LABELS, strict=True):
        shelf.touch(*(f"{name}_mic{label + 1}_take{take}.wav" for take in range(1, label + 3)))
    corpus = shelf.read(csv(), audio="{speaker}_*.wav")
    assert values(corpus, "file name") == [f"mic{label + 1} take" for label in LABELS]


def test_several_labels_may_be_positive_and_the_negative_ones_are_listed(shelf):
    labels = ["dementia", "MCI", "control", "SCD"] * 10
    corpus = shelf.read(csv(label=labels), [], positive=["mci", "dementia"])
    assert [example.label for example in corpus.examples] == [1, 1, 0, 0] * 10
    assert corpus.class_names == ("control or SCD", "MCI or dementia")
    assert ["control, SCD" in one.what for one in corpus.problems] == [True]
    for slip in (["pending"], ["dementa", "dementa"]):
        with pytest.raises(BadInput, match=f"'{slip[0]}' may be a slip"):
            shelf.read(csv(label=slip + labels[len(slip) :]), [], positive=["mci", "dementia"])


@pytest.mark.parametrize(
    ("threshold", "labels", "names"),
    [
        (0.7, [0, 1, 1], ("label < 0.7", "label >= 0.7")),
        ("> 0.7", [0, 0, 1], ("label <= 0.7", "label > 0.7")),
        ("< 0.7", [1, 0, 0], ("label >= 0.7", "label < 0.7")),
        ("\u22640.7", [1, 1, 0], ("label > 0.7", "label <= 0.7")),
        ("0.7..0.75", [0, 1, 0], ("label outside 0.7..0.75", "label in 0.7..0.75")),
    ],
)
def test_a_threshold_compares_a_score_that_was_once_float32_as_typed(
    shelf, threshold, labels, names
):
    scores = np.float32([0.6999, 0.7, 0.8]).tolist()
    table = pd.DataFrame({"speaker": IDS[:3], "label": scores}).to_csv(index=False)
    corpus = shelf.read(table, [], threshold=threshold)
    assert ([example.label for example in corpus.examples], corpus.class_names) == (labels, names)


def read_grid(shelf, corpus, kinds=("speech",), **reading):
    shelf.write("grid.yaml", f"corpora: {{c: {corpus}}}\nbackbones: mfcc\nheads: mean")
    spec = load_grid(shelf.folder / "grid.yaml").grid.corpora["c"]
    folder = Location.parse(shelf.folder)
    return read_corpus(spec, Reading(folder, frozenset(kinds), FeatureStore(folder), **reading))


def test_a_table_for_each_class_is_one_manifest(shelf):
    shelf.write("hc/t.csv", 'speaker,audio,age,mmse\na,a.wav,"60.5",29\nb,b.wav,61,30\n')
    shelf.write("ad/t.csv", "MMSE;Age;Audio;Speaker\n18;70,5;c.wav;c\n")
    shelf.touch("hc/a.wav", "hc/b.wav", "ad/c.wav")
    path = "format: manifest, path: {HC: hc/t.csv, Early-AD: ad/t.csv}"
    corpus = read_grid(shelf, f"{{{path}, positive: early-ad}}")
    assert corpus.class_names == ("HC", "Early-AD")
    assert [example.label for example in corpus.examples] == [0, 0, 1]
    assert values(corpus, "age") == [60.5, 61, 70.5]
    assert shelf.files(corpus) == {"a": ["hc/a.wav"], "b": ["hc/b.wav"], "c": ["ad/c.wav"]}
    corpus = read_grid(shelf, f'{{{path}, columns: {{label: mmse}}, threshold: "< 24"}}')
    assert (values(corpus, "class"), corpus.examples[2].label) == (["HC", "HC", "Early-AD"], 1)


def test_recordings_to_score_need_no_label_and_no_column_is_refused(shelf):
    shelf.touch(*(f"{name}.wav" for name in IDS))
    table = pd.DataFrame({"speaker": IDS, "name": [f"Ann {n + 50}" for n in range(40)]})
    shelf.write("t.csv", table.to_csv(index=False))
    corpus = '{format: manifest, path: t.csv, audio: "{speaker}.wav"}'
    read = read_grid(shelf, corpus, needs_labels=False)
    assert shelf.files(read) == {name: [f"{name}.wav"] for name in IDS}


def with_features(shelf, columns, **options):
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["f", "g"])
    path = shelf.write("f.csv", features.assign(speaker=IDS, **columns).to_csv()).path
    shelf.write("t.csv", csv())
    folder = Location.parse(shelf.folder)
    reading = Reading(folder, frozenset(), FeatureStore(folder), feature_tables=(path,))
    corpus = read_corpus(Manifest(format="manifest", path="t.csv", **options), reading)
    return corpus, corpus.features[path]


def test_a_feature_tables_other_columns_are_rivals(shelf):
    columns = {"place": ["hall", "booth", "ward", "NA"] * 10, "phq_mode": [1, 1, 2, 2] * 10}
    columns |= {"file": [f"{n + 50}.wav" for n in range(40)], "tremor": np.arange(40) % 7}
    corpus, features = with_features(shelf, columns)
    assert (features.titles, roles(corpus)) == (
        ["f", "g", "tremor"],
        {"place": "rival", "phq_mode": "rival"},
    )
    assert values(corpus, "place")[:4] == ["hall", "booth", "ward", None]
    corpus, features = with_features(shelf, columns, outcomes=["tremor"], ignore=["place"])
    assert features.titles == ["f", "g"]
    assert roles(corpus) == {"place": "ignored", "phq_mode": "rival", "tremor": "outcome"}


def test_a_code_in_a_feature_table_is_a_listed_gap(shelf):
    columns = {"jitter": [-999, *np.linspace(0.1, 2, 39)]}
    corpus, features = with_features(shelf, columns)
    assert np.isnan(features.rows[None]["p0"][0, 2])
    assert any("-999" in p.what and p.kind is ProblemKind.REPAIRED for p in corpus.problems)
    assert with_features(shelf, columns, missing=[])[1].rows[None]["p0"][0, 2] == -999
