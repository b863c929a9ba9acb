"""A run's grid for publication: revisions and precision pinned, places and people withheld."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from depool_ray.analysis.cohort import sources
from depool_ray.analysis.privacy import Gate
from depool_ray.analysis.results import Results
from depool_ray.backbones.encoder import Encoder
from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import AUTO
from depool_ray.grid.fields import OPEN_QUESTION
from depool_ray.grid.ranges import parse_range
from depool_ray.grid.schema import BackboneSpec, Grid, HeadSpec, PinnedStages
from depool_ray.publishing.names import PublicNames, encoders_of, is_local
from depool_ray.study.splitters import SPLITTERS
from depool_ray.usercode import UserClass

# A corpus's other options are withheld, so a new one is private until it is listed here.
PUBLIC_OPTIONS = {
    *("format", "columns", "threshold", "encoding", "time_unit", "channel"),
    *("ignore", "outcomes", "categorical", "symptoms", "person", "match", "caliper", "hold_out"),
    *("labels", "corrections", "themes", "tasks", "language"),
}
DESCRIPTIONS = {
    "path": "where the corpus's table or folder is",
    "tables": "where its further tables are",
    "audio": "the pattern that finds its recordings",
    "turns": "the pattern that finds its turn files",
    "voice": "the participant's names in the turn files",
    "positive": "the labels that are positive, some of which few speakers have",
    "missing": "the cells that mean no value",
    "prompts": "where the file of prompts is",
    "splits": "where the table of splits is",
    "speakers": "the ids of the speakers who were used",
    "same": "the sets of ids that are one person",
    "distinct": "the sets of ids that are different people",
}
CODE = re.compile(r"-?\d\d?|-?9+")
"""Such as the label 1, or -999 for no value."""
MAY_BE_A_FILE = re.compile(r"[/\\~]|\.[A-Za-z]\w*$")


@dataclass(frozen=True)
class Withheld:
    """A value that the reader of the grid must supply."""

    key: str
    """Such as `corpora.clinic.path`."""
    description: str


class PublicGrid:
    """The grid of a run, with a `Withheld` in place of each private value."""

    def __init__(self, results: Results, names: PublicNames) -> None:
        if not results.info.grid:
            raise BadInput(
                f"{results.folder.location / 'run.json'} is missing or damaged. Run the same grid "
                "again: it keeps the finished trials."
            )
        self.plan = results.stored_plan
        self.grid = Grid.model_validate(results.info.grid)
        self.names = names
        self.gates = {source: Gate(results, name) for source, name in sources(results).items()}
        self.encoders = {encoder.name: encoder for encoder in encoders_of(self.plan)}
        self.ids = {one.speaker for corpus in self.plan.corpora.values() for one in corpus.examples}
        self.withheld: list[Withheld] = []
        # The resources suit one cluster, and change no result.
        content = self.grid.model_dump(mode="json", exclude_none=True, exclude={"resources"})
        content["corpora"] = {name: self._corpus(name) for name in self.grid.corpora}
        content["backbones"] = [self._backbone(spec) for spec in self.grid.backbone_specs]
        content["heads"] = [self._head(spec) for spec in self.grid.head_specs]
        content["precision"] = self.plan.precision
        del content["fp32_stages"]
        if self.plan.precision == "bf16":
            content["fp32_stages"] = self._fp32_stages()
        self.content = names.within(content)

    def text(self) -> str:
        """As YAML, with a comment above each open question."""

        class Dumper(yaml.SafeDumper):
            def represent_withheld(self, one: Withheld) -> yaml.Node:
                return self.represent_str(f"withheld/{withheld.index(one)}/")

        withheld = self.withheld
        Dumper.add_representer(Withheld, Dumper.represent_withheld)
        lines = ["# This repeats the run. README.md says what was withheld."]
        dumped = yaml.dump(self.content, Dumper=Dumper, sort_keys=False, allow_unicode=True)
        for line in dumped.splitlines():
            if found := re.fullmatch(r"( *)(.*)withheld/(\d+)/", line):
                lines.append(f"{found[1]}# Withheld: {withheld[int(found[3])].description}.")
                line = f"{found[1]}{found[2]}'{OPEN_QUESTION}'"
            lines.append(line)
        return "\n".join(lines) + "\n"

    def _fp32_stages(self) -> dict[str, PinnedStages]:
        """Each network's arithmetic, which another device's search might not find again."""
        pinned: dict[str, PinnedStages] = {}
        for model, arithmetic in self.plan.arithmetic.items():
            if arithmetic.precision == "fp32":
                pinned[model] = "all"
            elif arithmetic.fp32_stages is not None:
                pinned[model] = list(arithmetic.fp32_stages)
        return pinned

    def _withhold(self, key: str, description: str) -> Withheld:
        self.withheld.append(Withheld(self.names.within(key), description))
        return self.withheld[-1]

    def _corpus(self, name: str) -> dict[str, Any]:
        spec = self.grid.corpora[name]
        options = {}
        for option, value in spec.model_dump(mode="json", exclude_defaults=True).items():
            key = f"corpora.{name}.{option}"
            if option == "keep":
                value = self._keep(name, value)
            elif option in ("transcribe", "voice_model"):
                value = self._source(key, value)
            elif not self._is_public(name, option, value):
                value = self._withhold(key, DESCRIPTIONS.get(option, f"the value of `{option}`"))
            options[option] = value
        return {"format": spec.format} | options

    def _is_public(self, corpus: str, option: str, value: Any) -> bool:
        if option in ("positive", "missing"):
            return all(CODE.fullmatch(cell) or self._may_quote(corpus, cell) for cell in value)
        if option == "turns":
            return value == AUTO
        if option == "splits":
            return value in SPLITTERS
        if option == "voice":  # one name for everyone is a role; several may be people's
            return len(value) == 1 and value[0] not in self.ids
        # Only a synthetic corpus has numbers of its own, and its `speakers` is a count.
        return option in PUBLIC_OPTIONS or isinstance(value, int | float)

    def _keep(self, name: str, keep: dict[str, list[str]]) -> dict[str, Any]:
        """A filter is public if each of its values describes many speakers, and so names nobody."""
        public: dict[str, Any] = dict(keep)
        for column, values in keep.items():
            # Everyone who was analysed has a filter's only value.
            is_everyones = len(values) == 1 and not parse_range(values[0])
            if is_everyones and name in self.gates:
                is_public = self.gates[name].is_harmless(values[0])
            else:
                is_public = all(self._may_quote(name, value) for value in values)
            if not is_public or any(map(MAY_BE_A_FILE.search, values)):
                description = "the values to keep, which could name a speaker or a file"
                public[column] = self._withhold(f"corpora.{name}.keep.{column}", description)
        return public

    def _may_quote(self, corpus: str, cell: str) -> bool:
        return corpus in self.gates and self.gates[corpus].may_quote(cell)

    def _backbone(self, spec: BackboneSpec) -> Any:
        backbone, key = self.plan.backbones[spec.name], f"backbones.{spec.name}"
        entry: dict[str, Any] = {"name": spec.name}
        if spec.table:
            entry["table"] = self._withhold(f"{key}.table", "where the table of features is")
        elif spec.join:
            entries = self.plan.backbones
            entry["join"] = [
                name if name in entries else self._source(f"{key}.join", name) for name in spec.join
            ]
        elif spec.encoders or len(backbone.encoders) > 1:
            members = [encoder.name for encoder in backbone.encoders]
            entry["encoders"] = [self._source(f"{key}.encoders", name) for name in members]
            entry["strategy"] = backbone.strategy
        else:
            entry["class"] = self._source(f"{key}.class", spec.source)
        return self._with_args(entry, spec, key)

    def _head(self, spec: HeadSpec) -> Any:
        code, key = self.plan.heads[spec.name].code, f"heads.{spec.name}"
        entry: dict[str, Any] = {"name": spec.name, "class": spec.source}
        if code and code.module.endswith(".py"):
            entry["class"] = self._withhold(f"{key}.class", _describe_class(code))
        return self._with_args(entry, spec, key)

    def _with_args(self, entry: dict[str, Any], spec: HeadSpec, key: str) -> Any:
        """The entry with its arguments, or only its name where that says it all."""
        args = dict(spec.args)
        for name, value in spec.args.items():
            if self._may_be_private(value):
                description = "an argument that could name a file or a speaker"
                args[name] = self._withhold(f"{key}.args.{name}", description)
        if args:
            return entry | {"args": args}
        return spec.name if entry == {"name": spec.name, "class": spec.name} else entry

    def _may_be_private(self, value: Any) -> bool:
        if isinstance(value, dict):
            value = [*value, *value.values()]
        if isinstance(value, list):
            return any(map(self._may_be_private, value))
        return isinstance(value, str) and (value in self.ids or bool(MAY_BE_A_FILE.search(value)))

    def _source(self, key: str, name: str) -> str | Withheld:
        """What finds the very same model on another machine."""
        encoder = self.encoders.get(name)
        if encoder is None:  # the run had no use for it, and so never looked it up
            return self._withhold(key, "the model") if MAY_BE_A_FILE.search(name) else name
        if is_local(encoder):
            return self._withhold(key, _describe_local(encoder))
        if encoder.location and encoder.revision:
            return f"{name.partition('@')[0]}@{encoder.revision}"
        return name


def _describe_local(encoder: Encoder) -> str:
    if encoder.code:
        return _describe_class(encoder.code)
    return f"the folder of the checkpoint whose digest is {encoder.revision}"


def _describe_class(code: UserClass) -> str:
    return f"the authors' class, as FILE:{code.name}; its digest is {code.key}"
