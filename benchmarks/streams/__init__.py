"""Ingestion: speed beside other engines, memory, and how well masts are spread. Loads are simulated."""

from benchmarks.streams import batches, files, masts, single

PARTS = {
    "single": single.run,
    "batches": batches.speed,
    "memory": batches.memory,
    "ingest": files.speed,
    "ingest-memory": files.memory,
    "masts": masts.run,
}


def run(options):
    for name in options.only or PARTS:
        yield from PARTS[name]()
