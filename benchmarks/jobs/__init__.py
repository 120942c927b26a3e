"""One module for each family. It lists its rows in ``ACCURACY`` and ``SPEED``, which the two commands gather."""
