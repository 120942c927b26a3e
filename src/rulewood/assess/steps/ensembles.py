"""Bagging's samples and vote, and AdaBoost's rounds."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rulewood.assess.blocks import Block, Heading, Table
from rulewood.assess.steps.lesson import Lesson, count_text, exact, figure
from rulewood.estimators.members import base_learner
from rulewood.explain.wording import counted
from rulewood.learn.ensembles.adaboost import Round
from rulewood.models.decision import decide
from rulewood.models.foreign import Foreign
from rulewood.models.forest import Forest
from rulewood.models.members import tree_at
from rulewood.models.shape import Shape
from rulewood.runtime.arrays import Floats

_DRAWS_A_LINE = 2  # A sample's row numbers take little room beside a table's lines.


def bagging_steps(lesson: Lesson) -> Iterator[Block]:
    estimator, data = lesson.estimator, lesson.data
    sampling, values = estimator.sampling(data.n_rows), lesson.values
    yield (
        f"Each of {counted(sampling.n_members, 'member')} learns from {counted(sampling.n_draws, 'row')}, drawn "
        f"{'with' if sampling.replace else 'without'} replacement. Rows are numbered from 1."
    )
    answers = []
    for position, (drawn, member) in enumerate(_bagged(lesson)):
        outputs = member.outputs(values)
        answers.append(outputs[0] / outputs.sum())
        if lesson.max_steps is None or position < lesson.max_steps:
            times = np.rint(drawn / data.weights.mean()).astype(int) if sampling.replace else drawn > 0
            yield Heading(f"Member {position + 1}")
            yield f"Sample: {_numbers(lesson, np.repeat(np.arange(data.n_rows), times))}."
            yield f"Out of bag: {_numbers(lesson, np.flatnonzero(drawn == 0))}."
            yield _member(lesson, member)
    yield from lesson.cut_short(len(answers[: lesson.max_steps]), len(answers), "members")
    yield Heading("The vote")
    yield from lesson.introduce_row()
    choices = decide(np.array(answers), None)
    rows = [
        [str(place + 1), lesson.classes[choice], *map(figure, shares)]
        for place, (choice, shares) in enumerate(zip(choices, answers, strict=True))
    ]
    yield from lesson.table(["member", "vote", *(f"P({name})" for name in lesson.classes)], rows, "votes", left=(1,))
    yield f"Votes: {lesson.class_counts(np.bincount(choices, minlength=data.n_classes).astype(np.float64))}."
    if estimator.voting == "soft":
        yield "This model takes the mean of the members' probabilities. With voting='hard' it counts the votes."
    yield from lesson.answer(values)


def _bagged(lesson: Lesson) -> Iterator[tuple[Floats, Shape]]:
    """Each member with its sample. A fitted ensemble folds its members together, so a base learner's are refitted."""
    estimator, data, shape = lesson.estimator, lesson.data, lesson.model.shape
    sampling = estimator.sampling(data.n_rows)
    learner = None if estimator.estimator is None else base_learner(estimator.estimator, data, estimator.n_jobs)
    for position, seed in enumerate(sampling.member_seeds()):
        drawn = sampling.draw(data.weights, seed)
        if learner is None:
            assert isinstance(shape, Forest)
            tree = tree_at(shape, position)
            yield drawn, replace(tree, values=tree.values * shape.n_trees)
        else:
            yield drawn, learner(data.reweighted(drawn), seed).shape


def adaboost_steps(lesson: Lesson) -> Iterator[Block]:
    plan, values, ballots, n_rounds = lesson.estimator.plan(), lesson.values, [], 0
    yield (
        "The weights add up to 1, and a member's error is the weight of the rows it gets wrong. The weight of each "
        "row that it gets right is multiplied by e^-vote, and all are scaled to add up to 1 again. "
        f"Each member learns from {'a sample drawn by weight' if plan.resamples else 'the weighted rows'}. "
        "Rows are numbered from 1."
    )
    for n_rounds, step in enumerate(lesson.estimator.rounds(lesson.data), 1):
        if lesson.max_steps is None or n_rounds <= lesson.max_steps:
            yield Heading(f"Round {n_rounds}")
            yield from _round(lesson, step)
        if step.vote:
            ballots.append((n_rounds, int(decide(step.member.shape.outputs(values), None)[0]), step.vote))
    yield from lesson.cut_short(min(n_rounds, lesson.max_steps or n_rounds), n_rounds, "rounds")
    yield Heading("The vote")
    yield from lesson.introduce_row()
    if ballots:
        rows = [[str(number), lesson.classes[choice], figure(vote)] for number, choice, vote in ballots]
        yield from lesson.table(["round", "predicts", "vote"], rows, "votes", left=(1,))
        _, choices, votes = zip(*ballots, strict=True)
        sums = zip(lesson.classes, np.bincount(choices, votes, lesson.data.n_classes), strict=True)
        yield f"Sum of the votes: {', '.join(f'{name} {figure(total)}' for name, total in sums if total)}."
    if len(ballots) < 2:
        yield "One member is kept, and it answers alone."
    yield from lesson.answer(values)


def _round(lesson: Lesson, step: Round) -> Iterator[Block]:
    yield _member(lesson, step.member.shape)
    shown, total, names = slice(lesson.max_lines), step.weights.sum(), lesson.classes
    columns = {
        "row": [str(row + 1) for row in range(lesson.data.n_rows)[shown]],
        "class": [names[label] for label in lesson.data.y[shown]],
        "weight": [exact(weight / total) for weight in step.weights[shown]],
        "drawn": [] if step.sample is None else list(map(count_text, step.sample[shown])),
        "predicted": [names[label] for label in step.predictions[shown]],
        "": ["wrong" * bool(loss) for loss in step.losses[shown]],
        "next weight": [exact(weight / total) for weight in step.next_weights[shown]],
    }
    columns = {title: cells for title, cells in columns.items() if cells}
    words = [place for place, title in enumerate(columns) if title in ("class", "predicted", "")]
    yield Table(list(columns), list(zip(*columns.values(), strict=True)), left=words)
    yield from lesson.cut_short(len(columns["row"]), lesson.data.n_rows, "rows")
    yield f"error = {exact(step.error)}"
    yield _vote_text(lesson, step)


def _vote_text(lesson: Lesson, step: Round) -> str:
    plan, n_classes = lesson.estimator.plan(), np.count_nonzero(lesson.data.class_totals)
    if not step.vote:
        return "That is too high, so this member is discarded."
    if not step.error:
        return f"With no error, boosting stops. The vote is as if half a row were wrong: {figure(step.vote)}."
    formula = "ln((1 - error) / error)"
    if plan.algorithm == "samme" and n_classes > 2:
        formula += f" + ln({n_classes} - 1)"
    if plan.learning_rate != 1:
        formula = f"{plan.learning_rate:g} x ({formula})"
    return f"vote = {formula} = {figure(step.vote)}"


def _member(lesson: Lesson, member: Shape) -> Block:
    return " ".join(repr(member.estimator).split()) if isinstance(member, Foreign) else lesson.listing(member)


def _numbers(lesson: Lesson, rows: np.ndarray) -> str:
    shown = rows[: lesson.max_lines and _DRAWS_A_LINE * lesson.max_lines]
    rest = f" and {len(rows) - len(shown):,} more" * (len(shown) < len(rows))
    return ", ".join(str(row + 1) for row in shown) + rest or "none"
