"""The settings that a DaCHS server has when its operator has changed none."""

import os
import tempfile
from typing import Any

from rowmill.descriptors.library.signals import NoConfigItem, Undefined
from rowmill.descriptors.site import Site

SERVER_URL = "http://localhost:8080"

_FOLDERS = {
    "general": {
        "configdir": "etc",
        "cachedir": "cache",
        "logdir": "logs",
        "webdir": "web",
        "statedir": "state",
    },
    "web": {"templatedir": "web/templates", "previewcache": "web/previewcache"},
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "general": {
        "loglevel": "info",
        "platform": "",
        "group": "gavo",
        "gavogroup": "gavo",
        "maintaineraddress": "",
    },
    "web": {
        "serverurl": SERVER_URL,
        "serverport": 8080,
        "bindaddress": "127.0.0.1",
        "nevowroot": "/",
        "sitename": "Unnamed data center",
        "realm": "X-Unconfigured",
        "user": "gavo",
        "sqltimeout": 15,
        "maxpreviewwidth": 300,
        "maxuploadsize": 20000000,
        "enabletests": False,
    },
    "ivoa": {
        "daldefaultlimit": 10000,
        "dalhardlimit": 1000000,
        "sdmversion": "1",
        "votdefaultencoding": "binary",
    },
    "db": {"defaultlimit": 100, "indexworkmem": 2000, "msgencoding": "utf-8"},
    "adql": {"webdefaultlimit": 2000},
    "async": {
        "defaultexectimesync": 60,
        "defaultexectime": 3600,
        "defaultlifetime": 172800,
        "defaultmaxrec": 20000,
        "hardmaxrec": 20000000,
    },
}


def config(site: Site, section: str, key: str | None = None, default: Any = Undefined) -> Any:
    """Names are in any case. A name on its own is a key of the section `general`."""
    section, key = ("general", section) if key is None else (section, key)
    root = os.path.dirname(site.inputs)
    match section.lower(), key.lower():
        case "general", "inputsdir":
            return site.inputs
        case "general", "rootdir":
            return root
        case "general", "tempdir":
            return tempfile.gettempdir()
        case "ivoa", "authority":
            return site.authority
        case part, name if name in _FOLDERS.get(part, ()):
            return os.path.join(root, _FOLDERS[part][name])
        case part, name if name in _DEFAULTS.get(part, ()):
            return _DEFAULTS[part][name]
    if default is Undefined:
        raise NoConfigItem(f"there is no setting {key} in [{section}]")
    return default
