"""``rulewood query``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rulewood.cli import options, terminal
from rulewood.cli.paths import holds_rules, load_model
from rulewood.cli.settings import named_values


def query(
    network_file: Annotated[
        Path, Argument(metavar="NETWORK", help="A BIF file, or a saved network or Bayes classifier.")
    ],
    variable: Annotated[str, Argument(metavar="VARIABLE", help="The variable to ask about.")],
    given: Annotated[
        list[str] | None,
        Option("--given", "-g", metavar="COL=VALUE", help="A variable's known state. May be repeated."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Print the exact probability of each state of a variable in a Bayesian network."""
    from rulewood.assess.text import table_text
    from rulewood.estimators.bayesian_network import BayesianNetwork
    from rulewood.explain.wording import level_label, name_text
    from rulewood.table.schema import level_text

    is_bif = network_file.suffix.lower() in (".bif", ".gz") or holds_rules(network_file)
    network = BayesianNetwork.from_bif(network_file) if is_bif else BayesianNetwork.of_model(load_model(network_file))
    evidence = named_values(given or [], network.variables, "--given")
    shares = {level_text(state): share for state, share in network.query(variable, evidence).items()}
    if as_json:
        terminal.say_json({"variable": variable, "given": evidence, "probabilities": shares})
    else:
        rows = [
            [level_label(state), f"{share:.6f}" if not 0 < share < 1e-4 else f"{share:.3e}"]
            for state, share in shares.items()
        ]
        terminal.say(table_text([[name_text(variable), "probability"], *rows]))
