"""One attempt is a parser's name and a number, which seeds the damage."""

import random
import traceback
from contextlib import closing

import rulewood as rw
from benchmarks.capped import Capped, Ended
from tests.fuzz import model_files, texts

PARSERS = {
    attempt.__name__: attempt
    for attempt in (texts.arff, texts.names, texts.csv, texts.bif, texts.rules, model_files.model)
}
GIGABYTES, SECONDS = 3, 10


def attempt(parser, number, folder):
    """``used``, ``refused`` with one of our own errors, or else the traceback."""
    try:
        PARSERS[parser](random.Random(f"{parser} {number}"), folder)
    except rw.RulewoodError:
        return "refused"
    except BaseException:  # A panic in polars is no Exception.
        return traceback.format_exc(-4)
    return "used"


def outcomes(child, parser, numbers, folder):
    for number in numbers:
        try:
            yield number, child(SECONDS, attempt, parser, number, folder)
        except Ended as error:
            yield number, f"{error}\n"


def capped(**environment):
    return closing(Capped(GIGABYTES, **environment))
