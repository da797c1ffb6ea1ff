"""Where rowmill keeps its state."""

import os


def state_folder(name: str) -> str:
    """Under ROWMILL_HOME, by default the platform's folder for a user's data. It may not exist yet."""
    if not (home := os.environ.get("ROWMILL_HOME")):
        from platformdirs import user_data_dir

        home = user_data_dir("rowmill", appauthor=False)
    return os.path.join(home, name)
