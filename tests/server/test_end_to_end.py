"""Aidentified's own client, unmodified, from a new dataset to a trigger file."""

import csv
import json
import os
import subprocess
from datetime import UTC, datetime
from pathlib import Path

from tests.support.loopback import wait_until
from tests.support.running import COMMAND, rowmill, write
from tests.support.server import EMAIL, PASSWORD, Server

PEOPLE = """id,first_name,last_name,email,city,title
p1,Ann,Lindqvist,ann.lindqvist@example.com,Oslo,Engineer
p2,Bo,Okafor,bo.okafor@example.com,Lagos,Pilot
p3,Cy,Tanaka,cy.tanaka@example.com,Kobe,Chef
"""
FILE = ["--dataset-name", "leads é", "--dataset-file-name", "spring.csv"]
ANY_DATE = ["--file-date", "%%Y-%%m-%%d"]  # release 1.2.0 refuses every real one


def test_the_original_client_gets_a_match_then_a_delta_and_a_trigger(database, tmp_path):
    def client(*arguments):
        own = {"PATH": os.defpath, "HOME": str(tmp_path), "AID_EMAIL": EMAIL, "AID_PASSWORD": PASSWORD}
        command = [Path(COMMAND).with_name("aidentified_match"), *arguments]
        result = subprocess.run(command, env=own | {"AIDENTIFIED_URL": server.url}, capture_output=True)
        assert result.returncode == 0, result.stderr.decode()
        return json.loads(result.stdout or "null")

    def downloaded(*what):
        client("dataset-file", *what, *FILE, "--dataset-file-path", "got.csv")
        with open("got.csv", newline="", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    def run(*arguments, **settings):
        result = rowmill(*arguments, env=server.environment, **settings)
        assert result.returncode == 0, result.stderr

    # Wide rows make two parts, cut inside a character.
    strangers = "".join(f"s{number},No,Body{number},,{'é' * 50_000}\n" for number in range(60))
    contacts = "id,first_name,last_name,email,title\n007,Ann,Lindqvist,ann.lindqvist@example.com,=1+1\n"
    write("contacts.csv", f"{contacts}008,Bo,Okafor,bo.okafor@example.com,\n{strangers}")
    with Server("--nightly", "off", database=database) as server:
        run("user", "add", EMAIL, "--password-stdin", input=PASSWORD.encode())
        run("population", "load", write("people.csv", PEOPLE))
        client("dataset", "create", "--name", "leads é")
        client("dataset-file", "create", *FILE)
        client(
            "dataset-file", "upload", *FILE, "--dataset-file-path", "contacts.csv", "--upload-part-size", "5"
        )
        wait_until(lambda: client("dataset-file", "list", *FILE[:2])[0]["status"][-8:] != "PROGRESS")
        first = downloaded("download")
        assert [(row["contact_row"], row["id"], row["match_id"], row["ref_title"]) for row in first[:3]] == [
            ("1", "007", "p1", "Engineer"),
            ("2", "008", "p2", "Pilot"),
            ("3", "s0", "", ""),
        ]
        assert len(first) == 62 and first[0]["title"] == "'=1+1" and first[-1]["title"] == "é" * 50_000

        today = datetime.now(UTC).date()
        run("population", "load", write("people.csv", PEOPLE.replace("Pilot", "Captain")))
        events = f"person_id,type,date,amount\np1,ipo,{today},5\np3,sale,{today},6\n"
        run("population", "events", write("events.csv", events))
        run("population", "nightly")
        (delta,), (trigger,) = (
            downloaded("delta", "download", *ANY_DATE),
            downloaded("trigger", "download", *ANY_DATE),
        )
        assert (delta["contact_row"], delta["id"], delta["ref_title"]) == ("2", "008", "Captain")
        assert (trigger["contact_row"], trigger["id"], trigger["event_type"]) == ("1", "007", "ipo")
        assert len(client("dataset-file", "delta", "list", *FILE)) == 1 and downloaded("download") == first

        client("dataset", "delete", "--name", "leads é")
        assert client("dataset", "list") == [] and list((server.store.folder / "files").iterdir()) == []
