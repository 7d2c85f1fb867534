from contextlib import ExitStack

import pytest
from reviews import Client, Yard

from terrasigma.lidar.review import ReviewServer


@pytest.fixture
def yard():
    return Yard()


@pytest.fixture
def audit(yard, tmp_path):
    return yard.audit(tmp_path / "audit", [yard.write(tmp_path / "yard.laz")])


@pytest.fixture
def serve():
    with ExitStack() as servers:

        def start(audit, reviewer="first", **options):
            server = servers.enter_context(ReviewServer(audit.folder, reviewer=reviewer, **options))
            client = Client(server.url)
            client.server = server
            return client

        yield start
