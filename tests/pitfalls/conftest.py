from tests.export.conftest import model, rulewood, target  # noqa: F401
