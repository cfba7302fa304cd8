"""The code blocks of the manual, and simulated files in place of the measured ones that they read."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.io.test_fresnel import HEADER, generate_rows
from tests.radar_scans import HEMISPHERE
from tests.rigs import ROD, Tank, write_setup, write_tutorial

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
TUMOR_POSITION = (0.015, 0.0, 0.03)
# change.md names `ROD` as its `--reference-object`.
LATER_ROD = ROD | {"permittivity": 8.0}

_BLOCK_PATTERN = re.compile(r"(<!-- Only parsed: [^\n]*\n)?^```(\S+)\n(.*?)^```$", re.S | re.M)


@dataclass(frozen=True)
class CodeBlock:
    """A fenced block. `is_parse_only` is true if a comment before it says why a test cannot run it."""

    language: str
    text: str
    is_parse_only: bool

    def split_commands(self):
        """Return the words of each command in a shell block, without comments or a trailing &."""
        lines = self.text.replace("\\\n", "").splitlines()
        return [shlex.split(line.removesuffix("&"), comments=True) for line in lines]


def read_code_blocks(page):
    matches = _BLOCK_PATTERN.findall(PAGES[page].read_text(encoding="utf-8"))
    return [CodeBlock(language, text, bool(comment)) for comment, language, text in matches]


def write_input_files(directory):
    """Write every file that the manual tells the reader to download or to measure."""
    write_tutorial(directory)
    tank = Tank(ports=16)
    write_setup(directory / "tank.toml", tank.to_config())
    for seed, (name, rod) in enumerate({"empty": None, "earlier": ROD, "later": LATER_ROD}.items()):
        tank.write_scan(directory / f"{name}.s16p", rod, seed)
    (directory / "FoamDielExtTM.exp").write_text(HEADER.format("TM") + generate_rows()[0])
    # The setup in radar.md has a hemisphere of 70 mm, and this rig has one of 60 mm.
    phantom_rig = HEMISPHERE.with_changes(positions=HEMISPHERE.positions * 70 / 60)
    phantom_rig.write_channel_matrix(directory / "B0_P3_p000.csv", TUMOR_POSITION)
    phantom_rig.write_channel_matrix(directory / "B0_P3_p036.csv", seed=1)
    np.savetxt(directory / "antenna_locations.csv", phantom_rig.positions, delimiter=",")
