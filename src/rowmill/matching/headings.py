"""What a column holds, told from its name."""

import re
from functools import lru_cache

from anyascii import anyascii
from msgspec import Struct

from rowmill.matching.cleaning import word_set

# Spellings have no blanks, so that `E-mail`, `e_mail` and `EMail` are one. Those after a bar are common
# words: they count only alone, or beside words that are known to leave their meaning as it is.
_SPELLINGS = {
    "first_name": """firstname givenname givennames forename forenames fname firstnames namefirst
        christianname firstnm frstnm vorname prenom voornaam | first given nombre""",
    "last_name": """lastname surname familyname lname namelast lastnm nachname familienname achternaam
        apellido apellidos cognome nomdefamille | last family nom""",
    "middle_name": "middlename middlenames middleinitial mname namemiddle | middle mi additionalname",
    "full_name": """fullname namefull displayname completename firstandlastname nameandsurname
        | name names person contact customer client""",
    "nickname": "nickname preferredfirstname knownas goesby | preferredname",
    "maiden_name": "maidenname birthname birthsurname geburtsname | maiden nee",
    "suffix": "namesuffix generationalsuffix | suffix generation",
    "birth_date": """dob dateofbirth birthdate birthday datebirth birthdt bday bdate geburtsdatum
        datedenaissance fechadenacimiento | born birth bornon""",
    "birth_year": "birthyear yearofbirth yob yearborn dobyear",
    "birth_month": "birthmonth monthofbirth dobmonth",
    "birth_day": "dayofbirth dobday",
    "gender": "gender sex gendercode sexcode geschlecht sexe sexo",
    "email": "email emails emailaddress emailaddresses emailaddr emailid mailaddress courriel correo | mail",
    "phone": """phone phones phonenumber phonenumbers phoneno phonenum telephone telephonenumber tel telno
        mobile mobilenumber mobileno mobilephone cellphone cellnumber landline telefon telefono msisdn
        | cell contactnumber contactno ph mob handy""",
    "address": """fulladdress addrfull addressfull postaladdress addresscomposite
        | address addr adresse anschrift""",
    "street": """streetaddress streetname addressline addrline addressstreet streetline strasse thoroughfare
        stname | street line road rue""",
    "street_number": """streetnumber streetno streetnum housenumber houseno housenum buildingnumber hausnummer
        addressnumber stnum""",
    "unit": """unitnumber unitnum apartmentnumber aptnumber aptno flatnumber extendedaddress
        secondaryaddr | unit apartment apt suite flat""",
    "city": "city town suburb cityname posttown towncity citytown | locality municipality ort stadt ville",
    "state": "stateprovince stateorprovince stateregion statecode | state province region st",
    "postal_code": "postalcode postcode zip zipcode zippostalcode zippostal plz codepostal | postal pincode",
    "country": "country countrycode countryregion",
    "company": """company companyname employer employername organization organisation organizationname
        organisationname orgname nameorg accountname businessname | firm firma org account workplace""",
    "title": "jobtitle occupation profession | title position role designation job organizationtitle",
    "school": "school schoolname university college almamater | education institution",
    "domain": "emaildomain domainname companydomain companywebsite | domain website",
    "linkedin": """linkedin linkedinurl linkedinprofile linkedinprofileurl linkedinid
        linkedinlink | url profileurl""",
}
_ID_NUMBERS = {
    "SSN": "ssn socialsecurity socsec",
    "passport": "passport",
    "driving licence": "driverslicense driverlicense driverslicence drivinglicence drivinglicense dl",
    "national id": """nationalid nationalidentity nationalinsurance nino nin dni bsn cpf personalid
        governmentid""",
    "tax id": "tax taxid tin itin",
    "NHS number": "nhs",
    "medical record": "mrn medicalrecord",
    "NPI": "npi",
    "id": "idnumber identitynumber identificationnumber",
}
KINDS = (*_SPELLINGS, "id_number", "other", "ignore")

_SAYS_WHICH = """home work business office mailing mail billing shipping delivery other alt alternate
    alternative secondary second previous prev old former permanent residential residence res personal private
    native legal mobile cell day evening direct company corporate reg registered ship bill"""
_SAYS_NOTHING = """contact customer cust client person lead member user primary main current preferred value
    formatted address addr the of features s full default your to donor patient employee student attendee
    applicant voter subscriber participant candidate"""
_SAYS_HOW = "c cd code desc lbl text only required optional dd mm yy yyyy"
"""After a kind, as in Salesforce's `Email__c`."""
_OTHER_PEOPLE = """owner assistant asst secretary spouse partner husband wife manager supervisor boss
    emergency parent mother father guardian kin child sibling referrer referral referred rep representative
    agent advisor adviser salesperson recruiter creator by reports assigned assignee doctor physician
    beneficiary sender reference referee landlord"""
_OTHER_THINGS = """ip mac web birth passport license licence issuing issue has is no not do opt valid invalid
    store branch hashed fax from since for"""
_NOT_A_PERSON = "user company business corporate office mail email address"
"""Before `name`."""
_ROW_IDS = """id uuid guid key index idx row line rec record seq sequence serial unnamed pk nr no num number n
    unique"""
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


class Heading(Struct, frozen=True):
    kind: str
    """One of `KINDS`; or `row_id`, or `someone_else`."""
    which: tuple[str, ...] = ()
    """Words such as `home` that tell one address or name from another; of an id number, its sort."""
    numbers: tuple[int, ...] = ()


@lru_cache(maxsize=1 << 14)
def heading(name: str) -> Heading:
    every = [part for word in _WORDS.findall(anyascii(name[:300])) for part in _apart(word.lower())]
    if every[-2:] in (["line", "one"], ["line", "two"]):
        every[-1] = "1" if every[-1] == "one" else "2"
    words, numbers = (
        [word for word in every if not word.isdigit()],
        tuple(map(int, filter(str.isdigit, every))),
    )
    if set(words) & word_set(_OTHER_PEOPLE):
        return Heading("someone_else")
    means_more = words == ["id", "number"] or (words == ["line"] and bool(numbers))
    if set(words) <= word_set(_ROW_IDS) and not means_more and name.isascii():
        return Heading("row_id")
    if every[-2:] == ["zip", "4"]:  # the digits after a ZIP code
        return Heading("other")
    spans = [(start, end) for start in range(len(words)) for end in range(start + 1, len(words) + 1)]
    found = [(each, span) for span in spans[:300] if (each := _known(words, *span, numbers))]
    if found:
        return max(found, key=lambda pair: _rank(*pair))[0]
    if words and words[-1] in ("uuid", "guid", "id", "key", "pk", "index", "rowid", "recid"):
        return Heading("row_id")
    return Heading("other")


def _apart(word: str) -> list[str]:
    """`homephone` and `ownerid` are two words each."""
    if word in _kinds() or word in _id_numbers():
        return [word]
    heads = word_set(_SAYS_WHICH) | word_set(_SAYS_NOTHING) | word_set(_OTHER_PEOPLE) | {"account"}
    for cut in range(4, len(word) - 1):
        if word[:cut] in heads and (word[cut:] in _kinds() or word[cut:] == "id"):
            return [word[:cut], word[cut:]]
    return [word]


def _rank(found: Heading, span: tuple[int, int]) -> tuple[bool, int, int]:
    """`Address City` is a city, and `Customer Phone` a phone."""
    size = span[1] - span[0]
    return found.kind not in ("address", "full_name") or size > 2, size, span[1]


def _known(words: list[str], start: int, end: int, numbers: tuple[int, ...]) -> Heading | None:
    spelling, before, after = "".join(words[start:end]), words[:start], words[end:]
    plain = word_set(_SAYS_WHICH) | word_set(_SAYS_NOTHING)
    if sort := _id_numbers().get(spelling):
        is_number = set(after) <= {"id", "number", "no", "num", "nr", "last"} and (after or spelling != "tax")
        return Heading("id_number", (sort,)) if is_number and set(before) <= plain else None
    kind, is_common = _kinds().get(spelling, ("", False))
    if kind == "state" or not is_common:  # an `Account Code` is no company
        after = [word for word in after if word not in word_set(_SAYS_HOW)]
    if not kind or not set(after) <= plain or set(before) & word_set(_OTHER_THINGS):
        return None
    if is_common and not set(before) <= plain:
        return None
    if spelling in ("person", "contact", "customer", "client") and len(words) > 1:
        return None
    if kind == "full_name" and word_set(_NOT_A_PERSON) & set(before):
        return None
    if kind == "company" and "address" in after:
        return None
    if kind == "email" and is_common and "addr" in after:
        return None
    return Heading(
        kind, tuple(word for word in before + after if word not in word_set(_SAYS_NOTHING)), numbers
    )


@lru_cache
def _kinds() -> dict[str, tuple[str, bool]]:
    return {
        word: (kind, bool(common))
        for kind, words in _SPELLINGS.items()
        for common, part in enumerate(words.split("|"))
        for word in part.split()
    }


@lru_cache
def _id_numbers() -> dict[str, str]:
    return {word: sort for sort, words in _ID_NUMBERS.items() for word in words.split()}
