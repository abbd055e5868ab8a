import sys

import pytest

pytest.register_assert_rewrite("gpu", "support")

from support import BUILD, Tools  # noqa: E402

sys.path.insert(0, str(BUILD / "python"))


@pytest.fixture
def tools(tmp_path):
    return Tools(tmp_path)
