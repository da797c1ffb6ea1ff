"""Made-up Senzing records of about 350 bytes."""

import json
import random
from datetime import date, timedelta

FIRST = ["Maria", "Robert", "Wei", "Amara", "Jonas", "Priya", "Tom", "Yusuf"] * 12 + ["José"]
LAST = ["Smith", "Okafor", "Lindqvist", "Tanaka", "Garcia", "Novak", "Haddad", "Brown"]
CITIES = ["Las Vegas", "Portland", "Austin", "Madison", "Sacramento"]


def write(path, count, bad_every=1000):
    """Compact JSON, so that a peer which writes records anew gives the same bytes."""
    chance = random.Random(1)
    tails = [_tail(chance) for _ in range(20_011)]
    with open(path, "w", encoding="utf-8") as file:
        for number in range(1, count + 1):
            tail = tails[number % len(tails)]
            line = f'{{"DATA_SOURCE":"CUSTOMERS","RECORD_ID":"{number:08}",{tail}\n'
            if bad_every and number % bad_every == 0:
                faults = [
                    f'{{"DATA_SOURCE":"CUSTOMERS",{tail}\n',
                    line[:150] + "\n",
                    line.replace('",', '"', 1),
                ]
                line = faults[number // bad_every % len(faults)]
            file.write(line)


def _tail(chance):
    first, last = chance.choice(FIRST), chance.choice(LAST)
    address = {
        "ADDR_TYPE": "HOME",
        "ADDR_LINE1": f"{chance.randrange(1, 9999)} {chance.choice(LAST)} Street",
        "ADDR_CITY": chance.choice(CITIES),
        "ADDR_POSTAL_CODE": f"{chance.randrange(99999):05}",
    }
    fields = {
        "RECORD_TYPE": "PERSON",
        "NAME_FIRST": first,
        "NAME_LAST": last,
        "DATE_OF_BIRTH": str(date(1940, 1, 1) + timedelta(chance.randrange(24_000))),
        "ADDRESSES": [address],
        "PHONE_NUMBER": f"702-555-{chance.randrange(9999):04}",
        "EMAIL_ADDRESS": f"{last.lower()}{chance.randrange(99)}@example.com",
        "AMOUNT": chance.randrange(1000),
    }
    return json.dumps(fields, separators=(",", ":"), ensure_ascii=False)[1:]
