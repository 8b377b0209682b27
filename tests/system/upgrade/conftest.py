import tarfile
from pathlib import Path

import pytest


@pytest.fixture(params=["0.1.0"])
def files(request):
    """What a release left behind, by file name."""
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as packed:
        return {member.name: packed.extractfile(member).read() for member in packed}
