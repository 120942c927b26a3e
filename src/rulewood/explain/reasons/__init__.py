"""A sentence or two for each row that say why it got its prediction."""
