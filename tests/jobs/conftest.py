from tests.cli.conftest import lake  # noqa: F401
