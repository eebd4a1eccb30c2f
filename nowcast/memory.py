"""Sparing the page faults of a job that goes through many buffers of several megabytes."""

_BYTES = 31 * 2**20  # glibc heeds blocks of up to 32 MB


def reuse_large_buffers() -> None:
    """Once glibc has freed a block this large, it keeps smaller ones for reuse instead of unmapping them."""
    bytes(_BYTES)
