from tests.support.store_tool import open_store  # noqa: F401
