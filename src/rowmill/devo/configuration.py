"""The SDK's `Configuration`: a dict that is read from JSON or YAML."""

import json
import os
import shutil
from collections.abc import Mapping
from typing import Any

import yaml

from rowmill.devo.errors import ConfigurationException
from rowmill.model.errors import cannot
from rowmill.support.files import AtomicFile

Path = str | os.PathLike[str]


class Configuration(dict[str, Any]):
    def __init__(self, path: Path | None = None, section: str | None = None) -> None:
        super().__init__()
        if path is not None:
            self.load_config(path, section)

    def load_config(self, path: Path, section: str | None = None) -> "Configuration":
        """A section's keys go to the top level; the section also stays under its own name."""
        loaded = _read(path)
        if section is not None and section in loaded:
            loaded = {**(loaded[section] or {}), section: loaded[section]}
        return self.mix(loaded)

    load_json = load_yaml = load_config

    def load_default_config(self, ext: str | None = None, section: str | None = None) -> "Configuration":
        for ending in [ext] if ext else ["json", "yaml", "yml"]:
            if os.path.exists(path := os.path.expanduser(f"~/.devo.{ending}")):
                return self.load_config(path, section)
        raise ConfigurationException("there is no ~/.devo.json, ~/.devo.yaml or ~/.devo.yml")

    def get(self, key: Any = None, default: Any = None) -> Any:
        """A list or tuple is a path through nested sections."""
        value: Any = self
        for step in () if key is None else key if isinstance(key, list | tuple) else [key]:
            if not isinstance(value, Mapping) or step not in value:
                return default
            value = value[step]
        return value

    def set(self, key: Any, value: Any) -> "Configuration":
        *sections, last = key if isinstance(key, list | tuple) else [key]
        parent: dict[str, Any] = self
        for section in sections:
            parent = parent.setdefault(section, {})
        parent[last] = value
        return self

    def mix(self, cfg: Mapping[str, Any]) -> "Configuration":
        """A deep merge, in which None changes nothing."""
        _merge(self, cfg)
        return self

    secure_mix = mix

    def save(self, path: Path | None = None, save_bak: bool = False) -> bool:
        path = os.fspath(path or os.path.expanduser("~/.devo.json"))
        if save_bak and os.path.exists(path):
            shutil.copy2(path, f"{path}.bak")
        text = yaml.safe_dump(dict(self)) if path.endswith((".yaml", ".yml")) else json.dumps(self, indent=2)
        with AtomicFile(path, overwrite=True, private=True) as atomic:
            atomic.file.write(text.encode())
            atomic.commit()
        return True


def _merge(into: dict[str, Any], other: Mapping[str, Any]) -> None:
    for key, value in other.items():
        if isinstance(value, Mapping):
            if not isinstance(dict.get(into, key), dict):
                into[key] = {}
            _merge(into[key], value)
        elif value is not None:
            into[key] = value


def _is_json(path: Path, text: str) -> bool:
    return text.lstrip().startswith("{") and not os.fspath(path).endswith((".yaml", ".yml"))


def _read(path: Path) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
        loaded = json.loads(text) if _is_json(path, text) else yaml.safe_load(text) or {}
    except OSError as error:
        raise ConfigurationException(cannot(f"read {path}", error)) from error
    except (ValueError, yaml.YAMLError) as error:
        mark = getattr(error, "problem_mark", None)  # the message itself may quote a password
        line = mark.line + 1 if mark else getattr(error, "lineno", 1)
        raise ConfigurationException(f"{path}, line {line}: not plain JSON or YAML") from None
    if not isinstance(loaded, dict):
        raise ConfigurationException(f"{path} must hold a mapping")
    return loaded
