import json
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest


class Review:
    """`fewbox review`, in a process of its own."""

    def __init__(self, run, *more):
        command = [Path(sys.executable).with_name("fewbox"), "review", run, "--no-browser", *more]
        self.run, self.process = run, subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().split()[-1]
        self.address = urlsplit(self.url)

    def request(self, route, body=None, headers=None):
        connection = HTTPConnection(self.address.netloc)
        path = route if route.startswith("/") else self.address.path + route
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, content, headers or {})
        response = connection.getresponse()
        return response.status, response.read()

    def request_json(self, route, body=None):
        status, content = self.request(route, body)
        assert status == 200, content
        return json.loads(content)

    def finish(self):
        self.request_json("finish", {})
        assert self.process.wait() == 0

    def read_corrected_boxes(self, name="boxes.json"):
        """Return click -> corners for the boxes that an output marks as corrected."""
        entries = json.loads((self.run / name).read_bytes())["annotations"]
        boxes = {tuple(e["point"]): e["bbox"] for e in entries if e.get("origin") == "corrected"}
        return {point: [x, y, x + w, y + h] for point, (x, y, w, h) in boxes.items()}


@pytest.fixture
def review():
    started = []

    def start(*arguments):
        started.append(Review(*arguments))
        return started[-1]

    yield start
    for one in started:
        one.process.kill()
        one.process.communicate()
