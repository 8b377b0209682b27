import tarfile
from pathlib import Path

import pytest


@pytest.fixture(params=["0.1.0", "0.2.0"])
def release(request):
    return request.param


@pytest.fixture
def files(release):
    """What a release left behind, by file name."""
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as packed:
        return {member.name: packed.extractfile(member).read() for member in packed}
