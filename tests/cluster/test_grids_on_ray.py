"""Whole grids on a real, private Ray."""

import json
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import soundfile
import torch
import transformers

import depool_ray
from depool_ray.cluster.connect import connect
from depool_ray.scaffold import shipped_grid
from depool_ray.store.records import RUN_FORMAT
from tests import miniatures, tiny
from tests.cluster.harness import marked
from tests.tiny import SPEECH_HEADS, Study, probabilities

DOCS = Path(__file__).parents[2] / "docs"
LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
FAILING_HEAD = """
import torch

class Fails(torch.nn.Module):
    def forward(self, z, mask):
        if self.training:
            raise ValueError("no luck")
        return z[:, 0]
"""


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_the_command_stays_on_loopback_is_quiet_and_computes_nothing_twice(tmp_path):
    study = Study(tmp_path, speakers=20)
    soundfile.write(study.folder / "audio/nan.wav", np.full(48_000, np.nan), 16_000, "FLOAT")
    study.rows.append(study.rows[0] | {"audio": "audio/nan.wav"})
    study.save_manifest()
    study.set(heads=["mean", "netvlad"], seeds=[0, 1])
    trace = tmp_path / "trace"
    strace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,bind,sendto,sendmsg,sendmmsg",
        "-s",
        "0",
        "-o",
        trace,
    ]
    # A TMPDIR too long for a socket's path, a home where nothing can be made, and one CPU.
    temporary = tmp_path / ("long" * 25)
    temporary.mkdir()
    env = os.environ | {"TMPDIR": str(temporary), "HOME": "/proc/home", "TEST_MARK": str(tmp_path)}
    del env["DEPOOL_RAY_CACHE"]
    one_cpu = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]
    log = study.finish(study.start(prefix=[*strace, *one_cpu], env=env))

    assert not os.listdir(temporary)
    assert not marked(tmp_path)
    assert re.search("Trials:.* 1 worker,.* 1 CPU, no GPU", log)

    addresses = set(
        re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace.read_text())
    )
    assert addresses
    assert addresses <= LOOPBACK
    assert not re.search(r"INFO|WARNING|\.cc:|pid=|Traceback|[Tt]une", log), log
    assert "netvlad" in log
    assert "95% interval" in log
    assert "1 problem (1 skipped" in log
    assert "not numbers" in pd.read_csv(study.out / "problems.csv").what.item()
    assert pd.read_csv(study.out / "trials.csv").status.tolist() == ["done"] * 4
    assert (study.out / "report.html").exists()
    about = json.loads((study.out / "run.json").read_text())
    assert (about["format_version"], about["grid"]["seeds"]) == (RUN_FORMAT, [0, 1])
    assert "Nothing to compute" in study.finish(study.start("--no-report"))


class TestOnARayThatTheCallerStarted:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def started_ray():
        import ray  # first, as a program with Tune callbacks does

        ahead = ["depool_ray.cluster.extractor", "depool_ray.cluster.tune", "no.such.module"]
        ahead += ["depool_ray.training.stacks.estimator", "transformers.modeling_utils", "ray.data"]
        with connect(modules=[*ahead, "wave"]):
            yield
            assert ray.is_initialized()

    def test_a_ray_that_was_imported_first_listens_on_loopback_alone(self):
        driver = psutil.Process()
        listening = set()
        for process in (driver, *driver.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                listening |= {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
        assert listening
        assert listening <= LOOPBACK

    @pytest.mark.skipif(sys.platform != "linux" or torch.cuda.is_available(), reason="not forked")
    def test_workers_are_born_with_their_libraries_and_the_users_home(self):
        import ray

        def look():
            torch.set_num_threads(2)  # which hangs in a fork of a process that had used its threads
            product = (torch.ones(300, 300) @ torch.ones(300, 300)).sum().item()
            return "wave" in sys.modules, os.environ["HOME"], product, os.getpid()

        task = ray.remote(max_calls=1)(look)
        first, second = ray.get([task.remote(), task.remote()], timeout=600)
        assert first[:3] == second[:3] == (True, str(Path.home()), 300**3)
        assert first[3] != second[3]

    def test_tune_shows_each_trials_axes_and_validation_scores_and_nothing_private(self, study):
        from ray import tune

        class Recorder(tune.Callback):
            def on_trial_result(self, trial, result, **info):
                seen[trial.config["head"], result["seed"], result["fold"]] = result

        seen = {}
        study.set(heads=["mean", "netvlad"], seeds=[0, 1], folds=2)
        results = depool_ray.run_grid(
            study.path, study.out, study.store, report=False, callbacks=[Recorder()]
        )
        trials = results.trials.set_index(["head", "seed", "fold"])
        reported = {axes: result["validation_auc"] for axes, result in seen.items()}
        assert reported == pytest.approx(trials.validation_auc.to_dict())

        (folder,) = (study.out / "tune").iterdir()
        table = tune.ResultGrid(tune.ExperimentAnalysis(str(folder))).get_dataframe()
        assert set(table["config/corpus"] + table["config/backbone"]) == {"clinicmfcc"}
        assert table["config/trials"].sum() == 8
        means = table.groupby("config/head").mean_validation_auc.mean()
        expected = trials.validation_auc.groupby("head").mean()
        assert means.to_dict() == pytest.approx(expected.to_dict())
        assert list(folder.rglob("events.out.tfevents*"))
        for log in folder.rglob("result.json"):
            assert not re.search(r'"test|"00\d\d"', log.read_text())

    def test_ray_and_a_serial_call_give_the_same_predictions(self, tmp_path, checkpoints):
        backbones = [checkpoints("wavlm-stable"), checkpoints("bert")]
        keys = {"backbones": backbones, "heads": [*SPEECH_HEADS, "bla"], "folds": 2}
        keys |= {"conditions": {"plain": {}, "other": {"standardize": True, "finetune": False}}}
        keys |= {"resources": {"extract": {"cpus": 1}}}
        serial, parallel = (Study(tmp_path / name).set(**keys) for name in ("serial", "ray"))
        results = depool_ray.run_grid(parallel.path, parallel.out, parallel.store)
        assert len(results.trials) == 28
        expected = probabilities(results)

        # Ray puts other clips in a batch together, which can move a feature's last bit.
        assert probabilities(serial.run_serially()) == pytest.approx(expected, abs=1e-6)
        files = [path.relative_to(serial.store) for path in serial.store.rglob("*.npy")]
        assert len(files) >= 24
        for name in files:
            ours, theirs = np.load(serial.store / name), np.load(parallel.store / name)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6)

        # From the same features, training gives the same bits.
        serial.store, serial.out = parallel.store, serial.folder / "again"
        assert probabilities(serial.run_serially()) == expected

    def test_a_failed_trial_is_recorded_and_stops_nothing_else(self, study):
        study.run_serially()
        (study.folder / "mine.py").write_text(FAILING_HEAD)
        study.set(heads=["./mine.py:Fails", "mean"], seeds=[0, 1])
        (first,) = study.out.glob("trials/*")
        written = first.stat().st_mtime_ns
        trials = depool_ray.run_grid(study.path, study.out, study.store, report=False).trials
        assert trials.status.tolist() == ["failed", "failed", "done", "done"]
        assert trials.cause[0] == "ValueError: no luck"
        assert (
            pd.read_csv(study.out / "summary/collapse.csv").query("by == 'all'").trials.item() == 2
        )
        assert first.stat().st_mtime_ns == written

    def test_backbones_and_controls_share_their_workers_and_a_broken_one_fails_alone(
        self, study, checkpoints, monkeypatch
    ):
        from depool_ray.cluster import extraction

        def recording_pool(context, extractions, *sizes):
            pools.append([extraction.encoder.family for extraction in extractions])
            return make_pool(context, extractions, *sizes)

        pools, make_pool = [], extraction.Pool
        monkeypatch.setattr(extraction, "Pool", recording_pool)
        # It loads, but its first kernel is longer than a clip.
        settings = tiny.SPEECH | {"conv_kernel": [50_000, 3, 3, 3, 3, 2, 2]}
        config = transformers.AutoConfig.for_model("hubert", **settings)
        transformers.AutoModel.from_config(config).save_pretrained(study.folder / "broken")
        study.set(backbones=[checkpoints("wavlm"), "./broken", "mfcc"], controls=["other-voice"])
        study.set(resources={"extract": {"cpus": 1, "max_workers": 1}})
        results = depool_ray.run_grid(study.path, study.out, study.store, report=False)
        assert results.trials.status.tolist() == ["done", "failed", "done"]
        working = ["wavlm", "mfcc", "voice-prints"]
        assert pools == [["wavlm", "hubert", "mfcc", "voice-prints"], working]
        assert results.stored_plan.corpora["clinic"].screened == 12

    def test_what_can_never_work_stops_the_grid_as_bad_input(self, study, checkpoints):
        for keys, message in (
            ({"resources": {"trial": {"cpus": 10_000}}}, "10000 CPU"),
            (
                {
                    "backbones": [checkpoints("bert")],
                    "heads": ["b"],
                    "training": {"max_tokens": 999},
                },
                "at most 512 tokens",
            ),
        ):
            with pytest.raises(depool_ray.BadInput, match=message):
                depool_ray.run_grid(
                    study.set(**{"resources": {}} | keys).path, study.out, study.store
                )

    def test_the_papers_grids_run_on_miniature_corpora(self, tmp_path, checkpoints):
        expected = {
            "e-daic": miniatures.build_edaic(tmp_path / "e-daic"),
            "modma": miniatures.build_modma(tmp_path / "modma"),
        }
        overrides = [f"corpora.{name}.path={tmp_path / name}" for name in expected]
        overrides += [f"backbones={checkpoints('hubert-stable')}", "training.epochs=1", "seeds=0"]
        for grid, trials, selection in (
            ("full", 60, "validation-selected"),
            ("paper", 12, "test-selected"),
        ):
            results = depool_ray.run_grid(
                shipped_grid(grid), tmp_path / grid, tmp_path / "store", overrides=overrides
            )
            assert (
                results.trials[["status", "selection"]].values.tolist()
                == [["done", selection]] * trials
            )
            for name, speakers in results.speakers.groupby("corpus"):
                assert {s.speaker: (s.label, s.clips) for s in speakers.itertuples()} == expected[
                    name
                ]

    def test_the_manuals_examples_run(self, study, monkeypatch):
        page = (DOCS / "extending.md").read_text()
        blocks = {
            kind: re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL)
            for kind in ("python", "yaml")
        }
        *models, script = blocks["python"]
        (study.folder / "mine.py").write_text("\n".join(models))
        study.path.write_text(blocks["yaml"][0])
        monkeypatch.chdir(study.folder)  # which the workers, started earlier, do not share
        names = {}
        exec(script, names)
        assert names["run"].trials.status.tolist() == ["done"] * 30
        assert names["features"]["0002"].shape == (3, 1, 40)
        assert names["pooled"].shape == (2, 128)
