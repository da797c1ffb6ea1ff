"""The values of `--log-level`, from the most talkative."""

LEVELS = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL", "PANIC"]
