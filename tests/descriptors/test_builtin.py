"""The built-in descriptors, where they go beyond DaCHS 2.7 or refuse. The cases cover where they agree."""

import sqlite3
from contextlib import closing

import pytest

import rowmill
from rowmill.descriptors.library import wcs
from rowmill.model.errors import RowmillError
from tests.descriptors.support import columns, imported, lay_out, simple

DEFINE = '<rowfilter procDef="//products#define"><bind key="table">"s.t"</bind></rowfilter>'
GRANULE = dict.fromkeys(["granule_uid", "granule_gid", "obs_id", "target_name", "instrument_host_name"], "@a")
IMAGE = {"NAXIS": 2, "NAXIS1": 100, "NAXIS2": 60, "CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN"}
IMAGE |= {"CRVAL1": 30, "CRVAL2": 40, "CRPIX1": 50, "CRPIX2": 30, "CDELT1": -0.01, "CDELT2": 0.02}


def use(proc, tag="apply", **binds):
    bound = "".join(f'<bind key="{key}">{value}</bind>' for key, value in binds.items())
    return f'<{tag} procDef="//{proc}">{bound}</{tag}>'


def mixin(name, **pars):
    given = "".join(f' {key}="{value}"' for key, value in pars.items())
    return f"<mixin{given}>//{name}</mixin>"


def as_csv(record):
    return f"{','.join(record)}\n{','.join(map(str, record.values()))}\n"


def only_row(text, files):
    result = imported(text, files)
    assert result.rejects == []
    [row] = result.rows["t"]
    return row


def image(maker, cards, table="siap#pgs"):
    text = simple("", maker, DEFINE, mixin(table))
    return text.replace('idmaps="*"', ""), as_csv(cards)


def selected(text, files, query, *data):
    report = rowmill.load(
        rowmill.descriptor(lay_out(text, files), *data), "sqlite:///t.db", max_rejects="100%"
    )
    with closing(sqlite3.connect("t.db")) as connection:
        return connection.execute(query).fetchall(), report


def test_populate_takes_optional_columns_and_the_frame():
    table = mixin("epntap2#table-2_0", spatial_frame_type="none", optional_columns="access_format file_name")
    binds = {"processing_level": "3", "access_format": '"text/csv"', "spatial_frame_type": '"body"'}
    row = only_row(
        simple("", use("epntap2#populate-2_0", **GRANULE, **binds), table=table), "a,file_name\nx,f\n"
    )
    assert (row["access_format"], row["spatial_frame_type"], row["file_name"]) == ("text/csv", "body", "f")


def test_older_epntap_table_gives_its_processing_level_to_rows():
    table = mixin("epntap2#table", spatial_frame_type="body", processing_level=5, c1unit="deg")
    row = only_row(simple("", use("epntap2#populate", **GRANULE, access_url='"u"'), table=table), "a\nx\n")
    assert (row["processing_level"], row["access_url"], row["spatial_frame_type"]) == (5, "u", "body")


@pytest.mark.parametrize(
    ("part", "named"),
    [
        ({"table": mixin("epntap2#table-2_0", spatial_frame_type="healpix")}, "healpix"),
        ({"table": mixin("epntap2#table-2_0")}, "needs spatial_frame_type"),
        ({"table": mixin("epntap2#table-2_0", spatial_frame_type="body", optional_columns="rra")}, "rra"),
        ({"table": mixin("siap#bbox")}, "//siap#bbox is not supported"),
        ({"maker": use("procs#resolveObject", identifier="@a")}, "resolveObject is not supported.*network"),
        ({"maker": use("procs#fullQuery", query='"SELECT 1"')}, "fullQuery needs a database"),
        ({"maker": use("epntap2#populate-2_0", **GRANULE, colour="1")}, "colour"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(part, named):
    with pytest.raises(RowmillError, match=named):
        imported(simple("a", **part), "a\nx\n")


def test_file_name_that_is_unsafe_in_a_url_is_named():
    text = simple("", grammar=DEFINE, table=mixin("products#table")).replace("data/in.csv", "")
    text = text.replace("<sources>", '<sources pattern="*.csv">')
    result = imported(text, {"a.csv": "a\n1\n", "b+c.csv": "a\n2\n"})
    assert [row["accref"] for row in result.rows["t"]] == ["s/a.csv"]
    assert "'+'" in result.rejects[0]["detail"]


@pytest.mark.parametrize(
    "maker",
    [
        use("procs#dictMap", key='"a"', mapping='{"x": "y"}'),
        use("procs#mapValue", destination='"a"', value="@a", sourceName='"s/map"'),
    ],
)
def test_value_with_no_entry_is_a_reject(maker):
    result = imported(simple("a", maker), {"data/in.csv": "a\nx\nz\n", "map": "y\tX\n"})
    assert result.rows["t"] == [{"a": "y"}]
    [reject] = result.rejects
    assert (reject["line"], reject["field"]) == (3, "a")
    assert "no entry for 'z'" in reject["detail"]


def test_spellings_may_be_utf8():
    maker = use("procs#mapValue", destination='"a"', value="@a", sourceName='"s/map"')
    files = {"data/in.csv": "a\nKÖNIG STUHL\n", "map": "Königstuhl\tkönig=20stuhl\n"}
    assert only_row(simple("a", maker), files) == {"a": "Königstuhl"}


def test_spellings_without_a_tab_fail_with_their_line():
    maker = use("procs#mapValue", destination='"a"', value="@a", sourceName='"s/map"')
    with pytest.raises(RowmillError, match="s/map, line 2"):
        imported(simple("a", maker), {"data/in.csv": "a\nx\n", "map": "y\tx\ny x\n"})


def test_print_row_shows_the_record_on_stderr(capsys):
    assert only_row(simple("a", use("procs#printRow")), "a\nx\n") == {"a": "x"}
    assert "{'a': 'x'}" in capsys.readouterr().err


def test_dates_are_expanded_with_both_bounds_and_a_step_of_zero_is_a_reject():
    expand = use("procs#expandDates", "rowfilter", dest='"at"', start='"a"', end='"b"', hrInterval="@hours")
    text = "a,b,hours\n2020-02-28,2020-02-29,12\n2020-01-02,2020-01-01,1\n2020-01-01,2020-01-02,0\n"
    result = imported(simple("at:timestamp", grammar=expand), text)
    assert [row["at"][5:13] for row in result.rows["t"]] == ["02-28T00", "02-28T12", "02-29T00"]
    assert [reject["line"] for reject in result.rejects] == [4]


@pytest.mark.parametrize(
    "maker",
    [
        use("procs#simpleSelect", assignments='"label:b"', table='"s.codes"', column='"code"', val="@a"),
        use("procs#fullQuery", query='"SELECT label AS b FROM s.codes WHERE code = %(a)s"'),
    ],
)
def test_database_lookup_fills_vars_and_a_miss_is_a_reject(maker):
    codes = f"""<table id="codes" onDisk="True">{columns("code label")}</table>
        <data id="codes_in"><sources>codes.csv</sources><csvGrammar/><make table="codes"/></data>"""
    files = {"codes.csv": "code,label\nit's,found\n", "data/in.csv": "a\nit's\n' OR ''='\n"}
    rows, report = selected(codes + simple("a b", maker), files, "SELECT * FROM t")
    assert (rows, report.rejected) == ([("it's", "found")], 1)


def test_spectral_midpoint_lies_between_the_ends():
    maker = use("ssap#setMeta", dstitle="@a", pubDID="@a", specstart='"4"', specend="10")
    row = only_row(simple("ssa_specmid:real ssa_specext:real", maker), "a\nx\n")
    assert row == {"ssa_specmid": 7, "ssa_specext": 6}


def test_bind_that_dachs_never_stores_is_warned_of_once():
    result = imported(simple("ssa_creator", use("ssap#setMixcMeta", creator="@a")), "a\nx\ny\n")
    assert result.rows["t"] == [{"ssa_creator": None}] * 2
    assert result.notes.count("does not put creator") == 1


def spectral_view(**pars):
    view = mixin("ssap#view", sourcetable="t", **pars)
    raw = simple("ssa_targname ssa_specstart:real mine other", grammar=DEFINE, table=mixin("products#table"))
    return f'{raw}<table id="v" onDisk="True">{view}</table><data id="view"><make table="v"/></data>'


def test_spectral_view_joins_copied_columns_parameters_and_defaults():
    text = spectral_view(
        copiedcolumns="ssa_*, mine", ssa_specend="3", ssa_fluxunit="'Jy'", ssa_targname="'no'"
    )
    query = "SELECT ssa_targname, mine, ssa_specmid, ssa_fluxunit, ssa_model, ssa_pubDID, ssa_snr FROM v"
    rows, _ = selected(text, "ssa_targname,ssa_specstart,mine,other\nVega,1,m,o\n", query)
    assert rows == [("Vega", "m", 2, "Jy", "Spectrum-1.0", "ivo://example.org/~?s/data/in.csv", None)]


def test_spectral_view_refuses_an_unknown_parameter():
    with pytest.raises(RowmillError, match="has no ssa_flux_unit"):
        selected(spectral_view(ssa_flux_unit="'Jy'"), "mine\nm\n", "SELECT 1")


def test_wcs_may_come_as_text():
    row = only_row(*image(use("siap#computePGS") + use("siap#setMeta"), IMAGE | {"OBJECT": "η Car"}))
    assert [row["centerAlpha"], row["centerDelta"]] == pytest.approx([30, 40])
    assert row["pixelSize"] == [100, 60]


@pytest.mark.parametrize("lacking", ["CDELT1", "NAXIS", "NAXIS2"])
def test_image_without_wcs_names_the_missing_card(lacking):
    text, files = image(use("siap#computePGS") + use("siap#setMeta"), IMAGE)
    blank = as_csv(IMAGE | {lacking: ""}).partition("\n")[2]
    [reject] = imported(text, files + blank).rejects
    assert lacking in reject["detail"]


def test_pixel_size_is_right_where_right_ascension_wraps():
    assert wcs.getPixelSizeDeg(IMAGE | {"CRVAL1": 0.001}) == pytest.approx((0.01, 0.02), rel=1e-5)


def test_centre_of_a_cube_uses_the_lengths_of_its_sky_axes():
    cube = {key.replace("2", "3").replace("1", "2"): value for key, value in IMAGE.items()}
    cube |= {"NAXIS": 3, "NAXIS1": 7, "CDELT1": 1, "CTYPE1": "FREQ"}
    row = only_row(*image(use("siap#computePGS", naxis='"2,3"') + use("siap#setMeta"), cube))
    assert [row["centerAlpha"], row["centerDelta"], row["wcs_projection"]] == pytest.approx([30, 40, "TAN"])


def test_siap2_fills_the_obscore_columns():
    meta = use(
        "siap2#setMeta", dateObs="59000.5", t_exptime="43200", bandpassId='"Johnson V"', calib_level="1"
    )
    row = only_row(
        *image(use("siap2#computePGS") + meta + use("siap2#getBandFromFilter"), IMAGE, "siap2#pgs")
    )
    expected = {"s_ra": 30, "s_dec": 40, "s_xel1": 100, "s_pixel_scale": 72, "calib_level": 1}
    expected |= {"t_min": 59000.25, "t_max": 59000.75, "em_max": 7.3e-7}
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-9)
    assert (row["obs_id"], row["access_format"]) == ("s/data/in.csv", "image/fits")


def test_one_spectrum_takes_its_params_from_its_row_in_the_collection():
    text = f"""<table id="all">{mixin("ssap#mixc", fluxUnit="Jy", spectralUnit="nm")}</table>
        <table id="t">{mixin("ssap#sdm-instance", ssaTable="all")}</table>
        <data id="import"><sources item="one"/><embeddedGrammar><iterator><code>
            self.sourceToken = {{"ssa_targname": "Vega"}}
            yield {{"spectral": "500", "flux": "2"}}
        </code></iterator></embeddedGrammar>
        <make table="t"><parmaker/><rowmaker idmaps="*">{use("ssap#feedSSAToSDM")}</rowmaker></make></data>"""
    result = imported(text)
    assert result.rows["t"] == [{"spectral": 500, "flux": 2}]
    assert (result.params["t"]["ssa_targname"], result.params["t"]["ssa_fluxunit"]) == ("Vega", "Jy")
