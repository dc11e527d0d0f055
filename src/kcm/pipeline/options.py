"""The checked options of a map, and of one run on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from kcm.base.checks import check_int
from kcm.base.progress import Progress
from kcm.corpus.fields import Names
from kcm.errors import InputError
from kcm.labels.neurons import Labelling
from kcm.maps.edits import Seeds, checked_seeds
from kcm.som.training import TrainingOptions
from kcm.text.learning import VocabularyLimits
from kcm.text.tokenizer import Tokenizer

MAX_TOPICS = 1000


@dataclass(frozen=True, kw_only=True)
class MapOptions:
    """What a build settles for the life of the map."""

    tokenizer: Tokenizer
    limits: VocabularyLimits
    training: TrainingOptions
    labelling: Labelling
    n_topics: int | None
    seeds: Seeds

    @property
    def metric_name(self) -> str:
        return "idf-cosine" if self.training.metric == "auto" else self.training.metric

    @classmethod
    def of(cls, model: Any, *, tokenizer: Tokenizer | None = None) -> "MapOptions":
        """Check the parameters of a `KeywordClusterMap`.

        A `tokenizer` stands for its word lists.
        """
        training, n_topics = TrainingOptions.of(model), model.n_topics
        most_topics = training.grid.size if training.grid else MAX_TOPICS
        seeds = checked_seeds(model.seed_topics)
        if len(seeds) > (n_topics if isinstance(n_topics, int) and n_topics > 0 else most_topics):
            raise InputError(f"{len(seeds)} seed topics are more than n_topics, or the map, allows")
        return cls(
            seeds=seeds,
            tokenizer=tokenizer or Tokenizer.of(model.segmenter, model.user_dict, model.stop_words),
            limits=VocabularyLimits.checked(
                min_df=model.min_df,
                max_df=model.max_df,
                max_terms=model.max_terms,
                phrases=model.phrases,
            ),
            training=training,
            labelling=Labelling.of(model.labelling, model.threshold),
            n_topics=None if n_topics is None else check_int("n_topics", n_topics, 1, most_topics),
        )


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What may differ from one build or update to the next."""

    half_life: float | None
    as_of: int | None  # days since 1970
    force_date: bool  # whether to take a date that would be refused
    repeated_ids: str  # whether an id's new text replaces its old one
    index: bool
    fields: tuple[str, ...]
    encoder: Any  # makes the embeddings that records lack
    # Is given the annotations of the run's documents, if they are wanted.
    annotations: Callable[[Iterator[dict[str, Any]]], object] | None
    threads: int
    progress: Progress
    # The fields of the text, the id and so on, wherever the source names no others.
    field_names: Names = field(default_factory=Names)
