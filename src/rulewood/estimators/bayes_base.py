"""What the Bayes classifiers share."""

from typing import cast

from rulewood.estimators.base import Classifier
from rulewood.estimators.bayesian_network import BayesianNetwork
from rulewood.estimators.checks import number
from rulewood.models.network import Network
from rulewood.runtime.arrays import Floats

ALPHA = number(0, 1e100)


class BayesClassifier(Classifier):
    @property
    def bin_edges_(self) -> dict[str, Floats]:
        """The edges of each binned column that the model uses. Bins are (a, b]."""
        variables = cast("Network", self._fitted().shape).variables
        return {self.schema_.names[v.column]: v.edges.copy() for v in variables if len(v.edges)}

    @property
    def arcs_(self) -> list[tuple[str, str]]:
        """The (parent, child) pairs, by name, with the target as one of the nodes."""
        network = cast("Network", self._fitted().shape)
        names = [*(self.schema_.names[column] for column in network.variables.columns), self.schema_.target]
        arcs = [(names[parent], names[child]) for parent, child in network.arcs()]
        return arcs + [(names[-1], name) for name in (network.normals.names if network.normals else ())]

    def to_network(self) -> BayesianNetwork:
        """The same tables as a ``BayesianNetwork``, which answers queries about any variable and writes BIF."""
        return BayesianNetwork.of_model(self._fitted())
