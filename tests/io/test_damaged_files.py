"""Damaged and oversized files raise `InputError`, and a killed write keeps the existing file."""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invscat
from tests.io.scan_files import SETUP, TANK, format_long_table
from tests.rigs import write_setup

SAMPLES = Path(__file__).parents[1] / "samples"
TEXT_SUFFIXES = (".s6p", ".csv", ".toml")
SYNTAX_TOKENS = [b"", b",", b";", b'"', b"\n", b" ", b"-", b"#", b"[", b"\0"]
NUMBER_TOKENS = [b"0", b"nan", b"inf", b"1e999", b"9" * 20]
REPLACEMENTS = st.sampled_from(SYNTAX_TOKENS + NUMBER_TOKENS) | st.binary(max_size=4)
# Each edit is (relative position, count of deleted bytes, replacement).
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), REPLACEMENTS), max_size=4)


def apply_edits(content, edits, is_text):
    """Return the edited bytes. Those of a binary file are overwritten, so that its offsets stay valid."""
    for relative_position, deleted_count, replacement in edits:
        # Squaring concentrates the edits in the header.
        start = int(relative_position**2 * len(content))
        end = start + (deleted_count if is_text else len(replacement))
        content = content[:start] + replacement + content[end:]
    return content


@pytest.fixture(scope="module")
def valid_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("valid")
    TANK.write_scan(directory / "a.s6p")
    (directory / "a.csv").write_text(format_long_table())
    write_setup(directory / "a.toml", TANK.to_config())
    for suffix in (".npz", ".mat", ".h5"):
        invscat.write(invscat.Measurement(TANK.create_scan().values, SETUP), directory / f"a{suffix}")
    shutil.copy(SAMPLES / "model.safetensors", directory / "a.safetensors")
    return directory


@pytest.mark.parametrize("suffix", [*TEXT_SUFFIXES, ".npz", ".mat", ".h5", ".safetensors"])
@settings(max_examples=120)
@given(edits=EDITS)
def test_edited_file_is_read_or_raises_input_error(valid_directory, suffix, edits):
    content = (valid_directory / f"a{suffix}").read_bytes()
    path = valid_directory / f"edited{suffix}"
    path.write_bytes(apply_edits(content, edits, is_text=suffix in TEXT_SUFFIXES))
    with suppress(invscat.InputError):
        # `info` would fit a measurement, to look for its faults.
        assert invscat.read(path) if suffix == ".h5" else invscat.info(path)["kind"]
        if suffix in (".s6p", ".csv"):
            assert not np.isinf(invscat.read(path).extract_fields(SETUP)).any()
        return
    assert edits, "the unedited file was rejected"


@pytest.mark.parametrize(
    ("name", "text", "byte_count"),
    [
        ("a.s99999p", "# Hz S RI R 50\n1 0 0\n", None),
        ("a.ts", "[Version] 2.0\n# Hz S RI R 50\n[Number of Ports] 99999\n[Network Data]\n1 0 0\n", None),
        ("a.s2p", "", 2**29),
        ("a.csv", "", 2**27),
        ("a.csv", "f,tx,rx,re,im\n" + "".join(f"{n},{n},{n},1,1\n" for n in range(1, 2000)), None),
    ],
    ids=range(5),
)
def test_file_above_limit_is_rejected(tmp_path, name, text, byte_count):
    with (tmp_path / name).open("w") as file:
        file.write(text)
        file.truncate(byte_count)
    with pytest.raises(invscat.InputError, match="the limit is"):
        invscat.read(tmp_path / name)


def test_single_value_is_not_broadcast_to_all_pairs(tmp_path):
    (tmp_path / "a.s4p").write_text("# Hz S RI R 50\n1 1 0\n")
    with pytest.raises(invscat.InputError, match="truncated"):
        invscat.read(tmp_path / "a.s4p")


def test_killed_write_keeps_existing_file(tmp_path):
    path = tmp_path / "a.h5"
    path.write_bytes(b"existing")
    code = (
        "import os, pathlib, sys; from invscat.io.filesystem import open_atomic\n"
        "with open_atomic(pathlib.Path(sys.argv[1])) as file:\n"
        "    file.write(b'partial'); file.flush(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -9
    assert path.read_bytes() == b"existing"
