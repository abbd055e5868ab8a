import pytest

pytest.register_assert_rewrite("support")

from support import Tools  # noqa: E402


@pytest.fixture
def tools(tmp_path):
    return Tools(tmp_path)
