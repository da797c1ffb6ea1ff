"""The `rowmill` command: parses arguments, calls the library, prints."""


def main() -> None:
    # A worker process imports this module again, and has no use for Click.
    from rowmill.cli.app import main

    main()
