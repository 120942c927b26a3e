"""Reasons for any model."""

from collections.abc import Callable

import numpy as np

from rulewood.explain.reasons.evidence import EvidenceReasons
from rulewood.explain.reasons.paths import PathReasons
from rulewood.explain.reasons.rules import RuleReasons
from rulewood.explain.reasons.sentences import Rows, Texts, cost_notes, gaps_of, outcome_texts
from rulewood.explain.terms.additive import row_blocks, rows_at_a_time
from rulewood.models.forest import Forest
from rulewood.models.model import Model
from rulewood.models.ruleset import RuleSet
from rulewood.runtime import progress
from rulewood.runtime.arrays import Floats
from rulewood.table.scoring import Scoring

_CELLS_AT_A_TIME = 2**24


class Reasoner:
    """Keep one for all the batches of a table: it remembers what it has worked out about the model."""

    def __init__(self, model: Model, *, approximate: bool | None = None) -> None:
        self.model, shape = model, model.shape
        self.grounds: Callable[[Rows, int | None], Texts]
        n_columns = len(model.schema.columns)
        if isinstance(shape, Forest) and shape.is_single_tree:
            self.grounds, self.n_rows = PathReasons(model, shape), max(16, _CELLS_AT_A_TIME // n_columns)
        elif isinstance(shape, RuleSet):
            width = n_columns + (0 if shape.votes is None else shape.n_rules)
            self.grounds, self.n_rows = RuleReasons(model, shape), max(16, _CELLS_AT_A_TIME // width)
        else:
            self.grounds, self.n_rows = EvidenceReasons(model, approximate), rows_at_a_time(model.schema)

    def __call__(self, scoring: Scoring, outputs: Floats, n_jobs: int | None = None) -> Texts:
        """``outputs`` are the model's own for these rows, so that a reason cannot disagree with the prediction."""
        model, reasons = self.model, np.empty(len(outputs), dtype=object)
        gaps = gaps_of(scoring, model.schema)
        with progress.task("Explaining", len(reasons)) as advance:
            for rows, values in row_blocks(scoring.values, self.n_rows):
                block = Rows(values, np.ascontiguousarray(gaps[:, rows]), outputs[rows])
                grounds = self.grounds(block, n_jobs)
                reasons[rows] = outcome_texts(model, block.outputs) + grounds + cost_notes(model, block.outputs)
                advance(len(grounds))
        return reasons
