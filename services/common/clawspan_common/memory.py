"""For processes that pass large messages on."""

REUSED_BYTES = 4 << 20


def reuse_freed_memory() -> None:
    """Fresh pages cost twenty times what copying a message does, and glibc is quick to return them.

    Freeing one block makes it keep up to twice that size: see M_MMAP_THRESHOLD in mallopt(3).
    """
    bytes(REUSED_BYTES)
