"""Parsing JSON and XML. Invalid input raises ValueError."""

import io
import json
from typing import Any
from xml.etree import ElementTree

import defusedxml.ElementTree

type Record = dict[str, Any]  # a JSON object


def parse_json(data: bytes | str) -> Any:
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"broken JSON at line {error.lineno}, column {error.colno}: {error.msg}. "
            "Correct it, or export the file again."
        ) from error
    except UnicodeError as error:
        raise ValueError("this JSON file is not UTF-8. Save it as UTF-8.") from error


def parse_xml(data: bytes) -> ElementTree.Element:
    try:
        # Entities are declared before the first element, so the faster parser can parse the rest.
        next(defusedxml.ElementTree.iterparse(io.BytesIO(data), events=["start"]))
        return ElementTree.fromstring(data)
    except defusedxml.DefusedXmlException as error:
        raise ValueError(
            "it declares XML entities, whose expansion can exhaust memory. Remove its DOCTYPE."
        ) from error
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"broken XML: {error}. Correct it, or export the file again.") from error
