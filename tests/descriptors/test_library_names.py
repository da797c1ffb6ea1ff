import logging
import subprocess
import sys
from types import SimpleNamespace

import pytest

from rowmill.descriptors.library.database import CONNECTIONS
from rowmill.descriptors.library.modules import MissingExtra
from rowmill.descriptors.library.namespace import Library
from rowmill.descriptors.site import NeedsDatabase, Site, Unsupported


@pytest.fixture
def site(tmp_path):
    return Site(str(tmp_path), "archive.example")


@pytest.fixture
def run(site):
    def run(code):
        names = Library(site).globals()
        exec(code, names)
        return names.get("x")

    return run


@pytest.mark.parametrize(
    "code",
    [
        "from gavo import api; x = api.hmsToDeg is hmsToDeg",
        "from gavo.api import *; x = ReportableError is base.ReportableError",
        "import gavo.utils.pgsphere; x = gavo.utils.pgsphere is pgsphere",
        "import gavo.base.coords as c; x = c is coords",
        "from gavo.rscdef import rmkfuncs; x = rmkfuncs.toMJD is toMJD",
        "from gavo.grammars.customgrammar import CustomRowIterator as C; x = C(1, 2).sourceToken == 2",
        "from gavo.utils import pyfits; x = pyfits.Header({'A': 1})['A'] == 1",
        "import urllib; x = urllib.quote('a b') == urllib.parse.quote('a b') == 'a%20b'",
        "x = coords.getGCDist((0, 0), (0, 0)) == 0",
    ],
)
def test_gavo_names_resolve_without_a_gavo_package(run, code):
    assert run(code) is True
    assert not [name for name in sys.modules if name.partition(".")[0] == "gavo"]


def test_each_piece_of_code_has_its_own_globals(site):
    library = Library(site)
    library.globals()["DEG"] = 1
    assert library.globals()["DEG"] != 1


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("base.makeStruct(1)", "gavo.base.makeStruct"),
        ("MS(1)", "MS"),
        ("from gavo import rsc; rsc.makeData(1)", "gavo.rsc.makeData"),
        ("from gavo.protocols.simbadinterface import Sesame; Sesame()", "simbadinterface.Sesame"),
        ("2 * utils.Infimum", "gavo.utils.Infimum"),
        ("f'{base.DEBUG}'", "gavo.base.DEBUG"),
        ("if base.DEBUG: pass", "gavo.base.DEBUG"),
        ("from gavo import api\nclass P(api.HeaderProcessor): pass\nP()", "gavo.api.HeaderProcessor"),
        ("coords.Box()", "gavo.base.coords.Box"),
    ],
)
def test_what_is_lacking_is_refused_by_name_when_used(run, code, name):
    with pytest.raises(Unsupported, match=f"{name} is not supported"):
        run(code)


def test_what_is_lacking_can_be_imported_and_named_in_except(run):
    code = "from gavo import svcs\ntry: 1 / 0\nexcept svcs.UnknownURI: x = 1\nexcept ArithmeticError: x = 2"
    assert run(code) == 2


@pytest.mark.parametrize("dotted", ["base.makeStruct", "gavo.web", "gavo.svcs.a.b", "api.makeData", "MS"])
def test_check_is_told_of_a_lacking_name(site, dotted):
    assert Library(site).missing(dotted)


@pytest.mark.parametrize(
    "dotted", ["gavo", "gavo.api.base.ui.notifyInfo", "pgsphere.SPoint.fromDegrees", "numpy.any", "mine.base"]
)
def test_check_is_not_told_of_other_names(site, dotted):
    assert not Library(site).missing(dotted)


def test_numpy_and_astropy_wait_until_they_are_used():
    code = """
import sys
from rowmill.descriptors.library.namespace import Library, Site
exec("from gavo.api import *; from gavo.utils import pyfits, fitstools", Library(Site(".")).globals())
print([name for name in ("numpy", "astropy") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize("code", ["numpy.zeros(1)", "import numpy"])
def test_absent_numpy_names_the_extra(run, monkeypatch, code):
    monkeypatch.setitem(sys.modules, "numpy", None)
    with pytest.raises(MissingExtra, match=r"rowmill\[astro\]"):
        run(code)


def test_module_and_the_modules_beside_it_find_gavo(site, tmp_path):
    (tmp_path / "site_name.py").write_text(
        "from gavo import base\nNAME = base.getConfig('ivoa', 'authority')"
    )
    (tmp_path / "grammar.py").write_text("from site_name import NAME")
    path = str(tmp_path / "grammar.py")
    assert Library(site).load_module(path).NAME == "archive.example"
    assert Library(Site(str(tmp_path), "other.example")).load_module(path).NAME == "other.example"
    assert sorted(each.name for each in tmp_path.iterdir()) == ["grammar.py", "site_name.py"]


def test_code_loads_a_module_by_its_path(run, tmp_path):
    (tmp_path / "tools.py").write_text("from gavo.api import DEG_MAS")
    assert run(f"x = loadPythonModule('tools', {str(tmp_path / 'q.rd')!r})[0].DEG_MAS") == 1 / 3600000


def test_paths_and_identifiers_follow_the_site(run):
    code = "p = base.getConfig('inputsDir') + '/a/b'; x = getInputsRelativePath(p), getStandardPubDID(p)"
    assert run(code) == ("a/b", "ivo://archive.example/~?a/b")


@pytest.mark.parametrize("name", CONNECTIONS)
def test_every_connection_is_the_runs_own(run, site, name):
    code = f"with base.{name}() as x: pass"
    with pytest.raises(NeedsDatabase, match=rf"base.{name}\(\) needs a database"):
        run(code)
    session = SimpleNamespace(connection=object())
    site.session = lambda _: session
    assert run(code) is session.connection


def test_notifications_are_logged(run, caplog):
    with caplog.at_level(logging.INFO):
        run("base.ui.notifyInfo('50% done'); base.ui.notifyWarning('odd')")
    assert [(each.levelname, each.message) for each in caplog.records] == [
        ("INFO", "50% done"),
        ("WARNING", "odd"),
    ]


def test_primary_header_is_read_from_an_open_file(run):
    code = """
import io
from gavo.utils import fitstools, pyfits
file = io.BytesIO()
pyfits.PrimaryHDU(numpy.zeros((4, 3))).writeto(file)
x = fitstools.getAxisLengths(fitstools.readPrimaryHeaderQuick(io.BytesIO(file.getvalue())))
"""
    assert run(code) == [3, 4]
