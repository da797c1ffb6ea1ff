"""An address's parts, from its lines as people write them."""

import re
from functools import lru_cache

from rowmill.matching.cleaning import PLACEHOLDERS, plain, words

Address = tuple[str | None, ...]
PARTS = ("number", "street", "unit", "building", "city", "state", "postcode")
NOTHING: Address = (None,) * len(PARTS)


def _table(text: str) -> dict[str, str]:
    """From entries of spellings with commas, to the first of each."""
    entries = (entry.replace("_", " ").split(",") for entry in text.split())
    return {word: entry[0] for entry in entries for word in entry}


# Words are written out, so that `raod` is one slip away from `Rd`.
_TYPES = _table("""street,st,str,strasse avenue,ave,av,avn road,rd drive,dr,drv lane,ln boulevard,blvd,boul
    court,ct,crt place,pl circle,cir circuit,cct terrace,ter,tce,terr parkway,pkwy,pky highway,hwy way,wy
    trail,trl square,sq crescent,cres close,cl gardens,gdns grove,gr parade,pde alley,aly loop row walk
    plaza,plz pike crossing,xing""")
_COMPASS = _table("n,north s,south e,east w,west ne,northeast nw,northwest se,southeast sw,southwest")
_USUAL = (
    _TYPES
    | _COMPASS
    | _table("""street,saint mount,mt fort,ft route,rte heights,hts 1st,first 2nd,second 3rd,third
    4th,fourth 5th,fifth 6th,sixth 7th,seventh 8th,eighth 9th,ninth 10th,tenth""")
)
_STATES = _table("""al,alabama ak,alaska az,arizona ar,arkansas ca,california co,colorado ct,connecticut
    de,delaware dc,district_of_columbia fl,florida ga,georgia hi,hawaii id,idaho il,illinois in,indiana
    ia,iowa ks,kansas ky,kentucky la,louisiana me,maine md,maryland ma,massachusetts mi,michigan mn,minnesota
    ms,mississippi mo,missouri mt,montana ne,nebraska nv,nevada nh,new_hampshire nj,new_jersey nm,new_mexico
    ny,new_york nc,north_carolina nd,north_dakota oh,ohio ok,oklahoma or,oregon pa,pennsylvania pr,puerto_rico
    ri,rhode_island sc,south_carolina sd,south_dakota tn,tennessee tx,texas ut,utah vt,vermont va,virginia
    wa,washington wv,west_virginia wi,wisconsin wy,wyoming ab,alberta bc,british_columbia mb,manitoba
    nb,new_brunswick ns,nova_scotia on,ontario qc,quebec sk,saskatchewan nsw,new_south_wales vic,victoria
    qld,queensland sa,south_australia tas,tasmania nt,northern_territory act""")
_COUNTRY = re.compile(
    r"(^| )(usa?|united states( of america)?|uk|united kingdom|england"
    r"|canada|australia|germany|deutschland|france)$"
)
_UNIT = re.compile(
    r"\b(?:apt|appt|apartment|unit|suite|ste|flat|room|rm|floor|lot)(?: (?:no|number|unit))? ?"
    r"(\w*\d\w*(?: [a-z]$)?|(?<= )[a-z]\b(?: \d+$)?)"
)
_BOX = re.compile(r"\b(?:p ?o|post office) ?box (\w+)")
_POSTCODE = re.compile(
    r"(?:^| )(\d{5}(?: ?\d{4})?|\d{4}|\d{6}|[a-z]\d[a-z] ?\d[a-z]\d|[a-z]{1,2}\d[a-z\d]? ?\d[a-z]{2})$"
)
_LEADING_CODE = re.compile(r"(?:[a-z]{1,2} )?(\d{4,5}) (?=[a-z])")
_NUMBER = re.compile(r"\d+[a-z]?")
_UNIT_FIRST = re.compile(r"(?i)^\s*(?:unit |apt |flat )?(\d+[a-z]?) ?/ ?(?=\d+[a-z]? [a-z]{2})")
_UNIT_DASHED = re.compile(r"(?i)^\s*#? ?((\d{1,5})[a-z]?) ?- ?(?=(\d{3,5})[a-z]? +\w)")
_MAX_RANGE_WIDTH = 20
_ABBREVIATED = re.compile(r"(?<=[a-z]{3})(strasse|str)\b")
_SEGMENTS = re.compile(r"[,\n;]")


@lru_cache(maxsize=1 << 14)
def parsed(text: str, has_number: bool = False, whole: bool = False) -> Address:
    """`has_number` says that another column holds it, and `whole` that the town may follow without a
    comma."""
    if "/" in text:
        text = _UNIT_FIRST.sub(r"unit \1, ", text)  # 4/12 Smith St
    # 305-1200 Bay St; but 210-214 is a range of houses, and 37-12 is one house in Queens.
    if "-" in text and (dashed := _UNIT_DASHED.match(text)):
        is_range = 0 < int(dashed[3]) - int(dashed[2]) <= _MAX_RANGE_WIDTH
        text = text if is_range else f"unit {dashed[1]}, {text[dashed.end() :]}"
    segments = [part for each in _SEGMENTS.split(text[:300].replace("#", " unit ")) if (part := words(each))]
    if not segments or segments[0] in PLACEHOLDERS:
        return NOTHING
    unit = number = None
    for index, segment in enumerate(segments):
        if found := _UNIT.search(segment):
            unit = unit or found[1].replace(" ", "")
            before, after = segment[: found.start()].strip(), segment[found.end() :].strip()
            segments[index : index + 1] = [before, after]
    segments = list(filter(None, segments))
    if not segments:
        return None, None, unit, None, None, None, None
    if whole and len(segments) > 1 and _is_a_town(segments):
        return None, None, unit, None, *_area(segments)
    at = next((at for at, each in enumerate(segments[:2]) if each[0].isdigit() and not has_number), 0)
    at = 0 if any(map(str.isdigit, segments[0])) or segments[0].rpartition(" ")[2] in _TYPES else at
    if _NUMBER.fullmatch(segments[at]) and segments[at + 1 :]:
        segments[at : at + 2] = [" ".join(segments[at : at + 2])]
    building, line, rest = " ".join(segments[:at]), segments[at], segments[at + 1 :]
    if "box" in line and (box := _BOX.search(line)):
        number, tokens = box[1], ["pobox"]
        rest[:0] = filter(None, [line[box.end() :].strip()])
    else:
        tokens = line.split()
        if whole and (end := _street_end(tokens, bool(rest))):
            tokens, rest = tokens[:end], [" ".join(tokens[end:]), *rest]
        if not has_number:
            number, tokens = _numbered(tokens)
    if not number and not has_number and unit and text.lstrip().startswith("#"):
        number, unit = unit, None
    street = " ".join([_USUAL.get(token, token) for token in tokens])
    if street.endswith(("str", "strasse")) or "strasse " in street:
        street = _ABBREVIATED.sub(" street", street)
    return number, street or None, unit, building or None, *(_area(rest) if rest else (None, None, None))


def _is_a_town(segments: list[str]) -> bool:
    """As `Fairview, OR 97024` is."""
    if any(map(str.isdigit, segments[0])) or segments[0].rpartition(" ")[2] in _TYPES:
        return False
    town, province, _ = _area(segments[1:])
    return bool(province and not town)


def _numbered(tokens: list[str]) -> tuple[str | None, list[str]]:
    if len(tokens) > 2 and tokens[0] == "no" and tokens[1].isdigit():
        tokens = tokens[1:]
    if tokens and _NUMBER.fullmatch(tokens[0]):
        return tokens[0].lstrip("0") or None, tokens[1:]
    if len(tokens) > 1 and _NUMBER.fullmatch(tokens[-1]):
        return tokens[-1].lstrip("0") or None, tokens[:-1]
    return None, tokens


def _street_end(tokens: list[str], has_more: bool) -> int | None:
    """Where the town begins, in a line without commas."""
    end = next((index + 1 for index in range(2, len(tokens) - 1) if tokens[index] in _TYPES), None)
    if end is None:
        has_code = (
            len(tokens) > 3
            and not has_more
            and tokens[0].isdigit()
            and _POSTCODE.search(" ".join(tokens[3:]))
        )
        return 3 if has_code else None
    while end < len(tokens) and (tokens[end] in _TYPES or (tokens[end] in _COMPASS and len(tokens[end]) < 3)):
        end += 1
    return end if end < len(tokens) and not (tokens[end].isdigit() and len(tokens[end]) < 4) else None


def _area(segments: list[str]) -> tuple[str | None, str | None, str | None]:
    code = province = None
    for index, segment in reversed(list(enumerate(segments))):
        segment = _COUNTRY.sub("", segment)
        if not code and (found := _POSTCODE.search(segment) or _LEADING_CODE.match(segment)):
            code, segment = postcode(found[1]), (segment[: found.start()] + segment[found.end() :]).strip()
        segments[index] = segment
    segments = list(filter(None, segments))
    tokens = segments[-1].split() if segments else []
    for size in (3, 2, 1):
        ending = " ".join(tokens[-size:])
        is_town = len(segments) == 1 and len(tokens) <= size and len(ending) > 3  # as New York is
        if ending in _STATES and not is_town:
            province, segments[-1] = _STATES[ending], " ".join(tokens[:-size])
            break
    towns = [each for each in segments if each and not any(map(str.isdigit, each))]
    return city(towns[-1 if province else 0]) if towns else None, province, code


def core(street: str) -> str:
    """What is left if `N Main St` and `Main Street` are to be one."""
    return "".join([word for word in street.split() if word not in _TYPES and word not in _COMPASS]) or street


def are_two_streets(one: str, other: str) -> bool:
    """As `N Main St` and `S Main St` are, or `Alder Road` and `Alder Court`."""
    ours, theirs = set(one.split()), set(other.split())
    return any(
        (ours - theirs) & table.keys() and (theirs - ours) & table.keys() for table in (_TYPES, _COMPASS)
    )


def house_number(text: str) -> str | None:
    found = plain(text)
    return (found and found.replace(" ", "").lstrip("0")) or None


def unit(text: str) -> str | None:
    found = plain(text)
    return found and (named[1] if (named := _UNIT.search(found)) else found).replace(" ", "")


def city(text: str) -> str | None:
    found = plain(text)
    return found and "".join([_USUAL.get(word, word) for word in found.split()])


def state(text: str) -> str | None:
    found = plain(text.replace(".", ""))
    return found and _STATES.get(found, found)


def postcode(text: str) -> str | None:
    """Without the four digits after a ZIP code, or the zeros that a spreadsheet drops."""
    found = text if text.isascii() and text.isdigit() else plain(text)
    if found and len(found) > 8 and (zip_code := re.fullmatch(r"(\d{4,5}) \d{4}|(\d{5})\d{4}", found)):
        found = zip_code[1] or zip_code[2]
    return None if not found or found == "99999" else found.replace(" ", "").lstrip("0") or None
