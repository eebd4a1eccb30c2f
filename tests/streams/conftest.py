import pytest

from tests.support.streams import Pipeline, stream_city


@pytest.fixture
def pipeline(broker):
    """Makes a new city on the shared broker, with its services running."""
    made = []

    def make(signalling='kind = "activity"', kafka="partitions = 1", **options):
        made.append(Pipeline(broker, stream_city(broker, signalling, kafka, **options)))
        return made[-1].start()

    yield make
    for one in made:
        one.close()
