"""The Bayes learners, from count tables that are added up over the partitions."""

from collections.abc import Callable
from typing import Any

from rulewood.cluster.partitions import Partitions
from rulewood.learn.bayes.counting import Rows, Source
from rulewood.learn.bayes.naive import count_naive_bayes, naive_bayes_from
from rulewood.learn.result import Learned
from rulewood.runtime.arrays import Floats


def learn_naive_bayes(estimator: Any, table: Partitions) -> Learned:
    design = table.from_sample(estimator.design)
    counts = table.total(lambda data, first_row: count_naive_bayes(data, design))
    return naive_bayes_from(counts, design, table.survey.schema, estimator.alpha)


def learn_dependent(estimator: Any, table: Partitions) -> Learned:
    variables, schema = table.from_sample(estimator.learn_variables), table.survey.schema

    def total(function: Callable[..., Floats], *arguments: Any) -> Floats:
        held = table.client.submit(lambda: arguments, pure=False)  # Sent once, not with each partition's task.
        return table.total(lambda data, first_row, given: function(Rows.of(data, variables), *given), held)

    return estimator.learn_from(Source(variables.n_states, len(schema.classes), total), variables, schema)
