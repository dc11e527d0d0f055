"""The options of training, checked, and the step from rows to a trained map."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from kcm.base.checks import check_choice, check_int, check_positive, seed_from
from kcm.base.machine import check_memory
from kcm.kernels.sampling import at_random
from kcm.parallel.chunks import Chunks, Sequential, Spool, View
from kcm.som import batch, online
from kcm.som.blocks import Block, Part, blocks_of
from kcm.som.grid import Grid
from kcm.som.metric import NAMES, Metric
from kcm.som.regions import Regions
from kcm.som.sums import Sums, Trained

ALGORITHMS = ("batch", "online")


class TrainingOptions(NamedTuple):
    grid: Grid | None  # if a shape was asked for
    kind: Grid  # of any size: it gives the topology
    metric: str
    algorithm: str
    epochs: int | None
    sigma: float
    learning_rate: float
    seed: int

    @classmethod
    def of(cls, estimator: Any) -> "TrainingOptions":
        """The checked options of a `SOM` or a `KeywordClusterMap`."""
        shape = (2, 2) if estimator.shape is None else estimator.shape
        grid = Grid.checked(shape, estimator.topology, estimator.toroidal)
        return cls(
            None if estimator.shape is None else grid,
            grid,
            check_choice("metric", estimator.metric, ("auto", *NAMES)),
            check_choice("algorithm", estimator.algorithm, ALGORITHMS),
            None if estimator.epochs is None else check_int("epochs", estimator.epochs),
            batch.SIGMA
            if estimator.sigma is None
            else check_positive("sigma", estimator.sigma, 100),
            check_positive("learning_rate", estimator.learning_rate, 0.99),
            seed_from(estimator.random_state),
        )

    @property
    def smoothing(self) -> float:
        """How widely the finished sums are smoothed. Online training has done that already."""
        return self.sigma if self.algorithm == "batch" else 0.0

    def grid_for(self, count: float) -> Grid:
        return self.grid or self.kind.for_documents(count)

    def epochs_for(self, count: int, grid: Grid) -> int:
        is_batch = self.algorithm == "batch"
        return self.epochs or (
            batch.default_epochs(grid) if is_batch else online.default_epochs(count)
        )

    def check_fits(self, grid: Grid, terms: int) -> None:
        """Refuse a map whose weights would not fit in memory as a dense matrix.

        Batch training never builds that matrix, but its time grows with the same size.
        """
        check_memory(
            grid.size * (terms * (4 if self.algorithm == "batch" else 20) + 4000),
            f"a {grid.rows}x{grid.columns} map over {terms:,} terms",
            "choose a smaller shape or fewer terms (max_terms)",
        )

    def train(
        self,
        sample: Block,
        blocks: Chunks[Block] | None,
        metric: Metric,
        grid: Grid,
        *,
        count: int,
        threads: int,
        on_epoch: Callable[[], object] = lambda: None,
        start: Trained | None = None,
        remember: bool = False,
        epochs: slice = slice(None),
        regions: Regions | None = None,
    ) -> Trained:
        """Train a map on `count` rows, as `batch.train` does, for some or all of its `epochs`.

        Online training takes them all at once, and has no winners.
        """
        total = self.epochs_for(count, grid)
        common: dict[str, Any] = {"seed": self.seed, "on_epoch": on_epoch}
        if self.algorithm == "batch":
            widths = batch.widths_for(total, self.sigma)[epochs]
            common |= {"threads": threads, "start": start, "remember": remember, "regions": regions}
            return batch.train(sample, blocks, metric, grid, widths=widths, **common)
        kept = [sample] if blocks is None else Spool(cast(Sequential[Block], blocks), 1)
        common |= {"epochs": total, "sigma": self.sigma, "start": start and start.sums}
        return Trained(
            online.train(kept, count, metric, grid, learning_rate=self.learning_rate, **common)
        )

    def train_rows(
        self, part: Part, metric: Metric, grid: Grid, *, threads: int, start: Sums | None = None
    ) -> Sums:
        """`train` for rows that are all in memory."""
        count, size = part.rows.height, batch.sample_size(grid)
        some, blocks = part, None
        if count > size:
            some = part.take(at_random(count, size, np.random.default_rng(self.seed)))
            blocks = View(lambda: blocks_of([part], metric, threads), 1)
        sample = Block.of(some, metric, threads)
        return self.train(
            sample,
            blocks,
            metric,
            grid,
            count=count,
            threads=threads,
            start=start and Trained(start),
        ).sums
