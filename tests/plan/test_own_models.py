import pytest

from depool_ray import BadInput

HEAD = """
import torch

class Pool(torch.nn.Module):
    def __init__(self, power=1):
        super().__init__()
        self.power = power

    def forward(self, z, mask):
        return {}
"""
SOUND = "(z**self.power * mask[..., None]).sum(1)"
BACKBONE = """
import torch

class Encoder(torch.nn.Module):
    def forward(self, clips):
        return {}
"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("z.mean(1)", "depends on padding"),
        ("z.amax(1)", "depends on padding"),
        (f"{SOUND} - z.mean()", "other speakers"),
        ("z", r"shape \[3, any width\], not \[3, 7, 256\]"),
        ("z.sum(2)", "width"),
        ("z.detach().sum(1)", "no gradient"),
        ("z.sum(1) / 0", "not finite"),
        ("z.sum(1).double()", "must give torch.float32, not torch.float64"),
        ("z.nonsense", "AttributeError"),
        ("z z", "could not be imported: SyntaxError"),
    ],
)
def test_a_faulty_head_is_caught_before_the_grid_starts(study, body, message):
    (study.folder / "mine.py").write_text(HEAD.format(body))
    with pytest.raises(BadInput, match=message):
        study.set(heads=["./mine.py:Pool"]).plan()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("clips[:, :8]", r"must give \[3, layers, dim\]"),
        ("(clips - clips.mean(0))[:, None, :8] + 1", "other clips"),
    ],
)
def test_a_faulty_backbone_is_caught_before_the_grid_starts(study, body, message):
    (study.folder / "mine.py").write_text(BACKBONE.format(body))
    with pytest.raises(BadInput, match=message):
        study.set(backbones=["./mine.py:Encoder"]).plan()


def test_a_head_may_mask_in_place(study):
    body = "z.masked_fill_(~mask[..., None], -1e9).max(1).values"
    (study.folder / "mine.py").write_text(HEAD.format(body))
    assert study.set(heads=["./mine.py:Pool"]).run_serially().trials.status.tolist() == ["done"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("torch.nn.BatchNorm1d(256).train(self.training)(z.sum(1))", "one speaker"),
        ("z.sum(1).sigmoid().mul_(2)", "backward pass failed"),
        ("z.nonsense if self.training else z.sum(1)", "in training mode, forward"),
    ],
)
def test_a_head_that_fails_only_in_training_gets_a_warning(study, capsys, body, message):
    (study.folder / "mine.py").write_text(HEAD.format(body))
    study.set(heads=["./mine.py:Pool"]).plan()
    assert message in capsys.readouterr().err


def test_a_misspelt_class_gets_the_nearest(study):
    (study.folder / "mine.py").write_text(HEAD.format(SOUND))
    with pytest.raises(BadInput, match="Did you mean 'Pool'"):
        study.set(heads=["./mine.py:Pol"]).plan()


def test_editing_a_file_invalidates_exactly_the_work_that_used_it(study, monkeypatch):
    head, backbone = study.folder / "my_heads.py", study.folder / "encoder.py"
    head.write_text(HEAD.format(SOUND))
    backbone.write_text(BACKBONE.format("clips[:, None, :8]"))
    monkeypatch.syspath_prepend(study.folder)
    squared = {"name": "squared", "class": "my_heads:Pool", "args": {"power": 2}}
    study.set(
        backbones=["mfcc", "./encoder.py:Encoder"], heads=["mean", "./my_heads.py:Pool", squared]
    )
    assert study.run_serially().trials.key.nunique() == 6

    head.write_text(HEAD.format(f"2 * {SOUND}"))
    work = study.work()
    assert not work.extractions
    assert [trial.head.name for trial in work.trials] == ["./my_heads.py:Pool", "squared"] * 2

    head.write_text(HEAD.format(SOUND))
    backbone.write_text(BACKBONE.format("clips[:, None, :9]"))
    work = study.work()
    assert [extraction.encoder.name for extraction in work.extractions] == ["./encoder.py:Encoder"]
    assert [trial.inputs.backbone.name for trial in work.trials] == ["./encoder.py:Encoder"] * 3


@pytest.mark.parametrize(
    ("package", "imports", "name"),
    [
        ("our_lab", "from .heads import Pool as Best", "Best"),
        ("their_lab", "from math import *\nfrom . import *\nfrom .heads import *", "Pool"),
    ],
)
def test_a_class_that_a_package_re_exports_is_watched_where_it_is_defined(
    study, monkeypatch, package, imports, name
):
    (study.folder / package).mkdir()
    (study.folder / package / "__init__.py").write_text(imports)
    monkeypatch.syspath_prepend(study.folder)
    keys = set()
    for body in (SOUND, f"2 * {SOUND}"):
        (study.folder / package / "heads.py").write_text(HEAD.format(body))
        keys |= {trial.key for trial in study.set(heads=[f"{package}:{name}"]).work().trials}
    assert len(keys) == 2
