"""Slow, plain versions of what the Bayes code does quickly."""

import math
from itertools import product

import numpy as np

import rulewood as rw
from rulewood.models.network import CLASS


def random_network(seed, n_variables=7, zeros=0.0):
    """A network, and its joint distribution as one array with an axis for each variable."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 5, size=n_variables).clip(1 + (np.arange(n_variables) > 0))
    names, order = [f"v{i}" for i in range(n_variables)], rng.permutation(n_variables).tolist()
    tables, parents, operands = {}, {}, []
    for child in range(n_variables):
        earlier = order[: order.index(child)]
        own = [int(p) for p in rng.permutation(earlier)[: rng.integers(4)]]
        table = rng.random(sizes[[*own, child]]) ** 2 + 1e-3
        table[..., 1:] *= rng.random(table[..., 1:].shape) >= zeros
        table /= table.sum(axis=-1, keepdims=True)
        rows = {setting: dict(enumerate(table[setting])) for setting in np.ndindex(table.shape[:-1])}
        tables[names[child]], parents[names[child]] = rows if own else rows[()], [names[p] for p in own]
        operands += [table, [*own, child]]
    return rw.BayesianNetwork(tables, parents), np.einsum(*operands, list(range(n_variables)))


def restricted(joint, given):
    """The joint with every cell that disagrees with ``given`` set to 0."""
    place = tuple(given.get(f"v{axis}", slice(None)) for axis in range(joint.ndim))
    kept = np.zeros(joint.shape)
    kept[place] = joint[place]
    return kept


def states_of(network, cells):
    return [
        None if math.isnan(cell := cells[v.column]) else int((cell > v.edges).sum()) if len(v.edges) else int(cell)
        for v in network.variables
    ]


def by_enumeration(network, cells):
    """One row's class probabilities, from every way to fill its gaps."""
    states, total = states_of(network, cells), 0
    choices = [range(v.n_states) if s is None else [s] for v, s in zip(network.variables, states, strict=True)]
    for filled, member in product(product(*choices), network.members):
        logs = sum(table.log_probabilities[tuple(filled[v] for v in table.variables)] for table in member.tables)
        total = total + member.weight * np.exp(logs)
    return total / total.sum()


def by_plan(network, cells):
    """The same, by following ``Member.steps`` as an exporter would."""
    states, total, lane = states_of(network, cells), 0, len(network.variables)
    for member in network.members:
        messages = []
        for step in member.steps:
            known = np.ones(network.variables[step.variable].n_states)
            if states[step.variable] is not None:
                known = np.eye(len(known))[states[step.variable]]
            operands = [known, [step.variable]]
            for table in (member.tables[position] for position in step.tables):
                operands += [np.exp(table.log_probabilities), [*table.variables, lane]]
            for position in step.messages:
                operands += [messages[position], [*member.steps[position].scope, lane]]
            messages.append(np.einsum(*operands, [*step.scope, lane]))
        factors = [message for message, step in zip(messages, member.steps, strict=True) if not step.scope]
        factors += [np.exp(t.log_probabilities) for t in member.tables if t.child == CLASS and not t.parents]
        total = total + member.weight * np.prod(factors, axis=0)
    return total / total.sum()


def entropy(labels):
    shares = np.unique(labels, return_counts=True, axis=0)[1] / len(labels)
    return -(shares * np.log2(shares)).sum()


def fayyad_irani(x, y):
    distinct, n = np.unique(x), len(x)
    cuts = (distinct[1:] + distinct[:-1]) / 2
    if not len(cuts):
        return []
    left = [sum(side.mean() * entropy(y[side]) for side in (x <= cut, x > cut)) for cut in cuts]
    cut = cuts[np.argmin(np.round(left, 10))]
    low, high = x <= cut, x > cut
    k, k1, k2 = (len(set(part)) for part in (y, y[low], y[high]))
    cost = math.log2(n - 1) + math.log2(3**k - 2) - k * entropy(y) + k1 * entropy(y[low]) + k2 * entropy(y[high])
    if entropy(y) - min(left) <= max(cost / n, 1e-12):
        return []
    return [*fayyad_irani(x[low], y[low]), cut, *fayyad_irani(x[high], y[high])]
