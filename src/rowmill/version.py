"""Which rowmill this is, in a module that any other may import."""

import os

__version__ = "0.1.0"

PACKAGE_FOLDER = os.path.dirname(__file__)
