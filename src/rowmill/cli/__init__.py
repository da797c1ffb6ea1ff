"""The `rowmill` command: parses arguments, calls the library, prints."""

import gc
import os


def main() -> None:
    # Imports make some 200,000 lasting containers, and a batch thousands of short-lived ones. The default
    # of 700 would scan them over and over.
    gc.set_threshold(250_000)
    # Polars's allocator would give each batch's memory back to the system, and fault it in for the next.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:5000,oversize_threshold:0")
    # Imported here because a spawned worker imports this module again, and has no use for Click.
    from rowmill.cli.app import main

    try:
        main()
    finally:
        gc.freeze()  # spares the interpreter a last scan of everything that was imported
