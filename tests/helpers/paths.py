"""Paths in the checkout that tests share."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
TINY_LABELLER_CONFIG = ROOT / "tests/tiny.yaml"
TINY_DETECTOR_CONFIG = ROOT / "tests/detector/tiny_detector.yaml"
VERSION_1_FIXTURES = ROOT / "tests/fixtures/version_1"
