"""What an importer is told, beside the options of its corpus."""

from collections.abc import Mapping
from dataclasses import dataclass

from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.grid.schema import Kind
from depool_ray.importers.tables.table import Table, fold_title
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.tasks import BINARY, Task


@dataclass(frozen=True)
class Reading:
    """What the grid needs of a corpus."""

    folder: Location
    """Where relative paths start."""
    kinds: frozenset[Kind]
    """What the grid will read. Empty when all its features come from tables."""
    store: FeatureStore
    name: str = "NAME"
    """The corpus's name in the grid."""
    task: Task = BINARY
    needs_labels: bool = True
    """False for recordings that are only to be scored. No other column is read either."""
    feature_tables: tuple[str, ...] = ()
    """The paths of the grid's tables of features."""
    partners: tuple[CorpusSpec, ...] = ()
    """The corpora that share its models, in a transfer."""
    feature_titles: frozenset[str] = frozenset()
    """Folded titles in the grid's tables of features, which options may name too."""
    needs_owners: bool = False
    """Whether a table of features names its rows by recording."""

    def is_only_in_features(self, name: str, table: Table) -> bool:
        """Whether an option's column is in a table of features, and not in the corpus's table."""
        return fold_title(name) in self.feature_titles and table.column_named(name) is None

    def own_filters(self, keep: Mapping[str, list[str]], table: Table) -> dict[str, list[str]]:
        """The entries of `keep`, without those that name a column of the feature tables alone."""
        return {name: keep[name] for name in keep if not self.is_only_in_features(name, table)}
