"""A visitor of the pages without a browser, and Chromium's flags for one with."""

import html
import re

import httpx

from tests.support.server import PASSWORD

QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def found(pattern, response):
    return html.unescape(re.search(pattern, response.text)[1])


class Visitor(httpx.Client):
    """It sends the pages' forms as a browser without script does."""

    def csrf(self, path="/"):
        return found(r'name="csrf" value="(\w+)"', self.get(path))

    def log_in(self, email, password=PASSWORD, **fields):
        given = {"csrf": self.csrf("/log-in"), "email": email, "password": password}
        return self.post("/log-in", data=given | fields)

    def submit(self, path, **fields):
        return self.post(path, data={"csrf": self.csrf(), **fields})

    def upload_path(self, page="/"):
        return found(r'action="(/upload/[^"]+)"', self.get(page))

    def upload(self, content, filename="contacts.csv", page="/", **fields):
        return self.post(self.upload_path(page), data=fields, files={"file": (filename, content)})
