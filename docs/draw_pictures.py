"""Remake docs/images from the measured scans in $INVSCAT_DATA. It needs Chromium, for the report."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import invscat

IMAGE_DIRECTORY = Path(__file__).resolve().parent / "images"
# The setup of radar.md.
PHANTOM_SETUP = {
    "mode": "3d",
    "band": [1.5e9, 4.5e9],
    "background": {"permittivity": 8.0},
    "domain": {
        "size": [0.14, 0.14, 0.07],
        "center": [0, 0, 0.035],
        "cells": [56, 56, 28],
        "region": "hemisphere",
    },
    "transmitters": {"positions": "antenna_locations.csv"},
    "receivers": {"positions": "antenna_locations.csv"},
}
REPORT_VIEWPORT = {"width": 1200, "height": 720}


def draw_tank(data_directory):
    """Draw the tutorial's pictures, with the arguments of its commands."""
    scan = data_directory / "meas_22_pla_square_pos_1_circle_pos_2.s12p"
    reference = data_directory / "meas_21_background.s12p"
    invscat.plot(scan, IMAGE_DIRECTORY / "tank-scan.png", reference=reference, pairs=[(1, 2), (1, 8)])
    setup = invscat.init(scan, ring_radius=0.1103, ring_start=-90, permittivity=52, conductivity=0.5)
    invscat.info(scan, setup, reference=reference, output=IMAGE_DIRECTORY / "tank-check.png")
    result = invscat.reconstruct(scan, setup, reference=reference)
    invscat.plot(result, IMAGE_DIRECTORY / "tank-result.png")
    save_first_row(IMAGE_DIRECTORY / "tank-result.png", IMAGE_DIRECTORY / "tank-image.png")
    save_report_screenshot(result, IMAGE_DIRECTORY / "tank-report.png")


def draw_phantom(data_directory):
    with contextlib.chdir(data_directory):
        result = invscat.reconstruct("B0_P3_p000.csv", PHANTOM_SETUP, subtract="B0_P3_p036.csv", method="das")
    invscat.plot(result, IMAGE_DIRECTORY / "phantom-radar.png")
    save_first_row(IMAGE_DIRECTORY / "phantom-radar.png", IMAGE_DIRECTORY / "phantom-radar.png")


def save_first_row(source, output):
    """Save the upper of a picture's two rows of panels."""
    with Image.open(source) as picture:
        picture.crop((0, 0, picture.width, picture.height // 2)).save(output)


def save_report_screenshot(result, output):
    with tempfile.TemporaryDirectory() as work_directory, sync_playwright() as playwright:
        report_path = Path(work_directory) / "report.html"
        invscat.plot(result, report_path)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport=REPORT_VIEWPORT, offline=True)
        page.goto(report_path.as_uri())
        page.locator(".hm image").first.wait_for()
        page.screenshot(path=output)


if __name__ == "__main__":
    draw_tank(Path(os.environ["INVSCAT_DATA"]) / "osmi")
    draw_phantom(Path(os.environ["INVSCAT_DATA"]) / "merit")
