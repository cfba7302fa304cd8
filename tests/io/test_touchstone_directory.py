"""A directory of two-port files is one scan, whose pairs come from the file names or a port map."""

import numpy as np
import pytest

import invscat
from tests.io.scan_files import PORT_COUNT, assert_fields_equal, write_two_port_files

PAIRS = list(zip(*np.triu_indices(PORT_COUNT, 1), strict=True))


@pytest.mark.parametrize("pattern", ["tx{t}_rx{r}.s2p", "RX {r} TX {t}.S2P", "{t:02}-{r:02}.s2p"])
def test_one_file_per_unordered_pair_gives_all_fields(tmp_path, pattern):
    pairs_by_name = {pattern.format(t=pair[0] + 1, r=pair[1] + 1): pair for pair in PAIRS}
    assert_fields_equal(write_two_port_files(tmp_path, pairs_by_name))


def test_port_map_assigns_pairs(tmp_path):
    pairs_by_name = {f"run{index}.s2p": pair for index, pair in enumerate(PAIRS)}
    directory = write_two_port_files(tmp_path / "scan", pairs_by_name)
    with pytest.raises(invscat.InputError, match="`port_map=`"):
        invscat.read(directory)
    rows = [f"{receiver};run{index};{transmitter}\n" for index, (transmitter, receiver) in enumerate(PAIRS)]
    (tmp_path / "map.csv").write_text("RX;File;TX\n" + "".join(rows))
    assert_fields_equal(directory, port_map=tmp_path / "map.csv")


def test_port_map_accepts_windows_paths(tmp_path):
    directory = write_two_port_files(tmp_path / "scan", {"run.s2p": (0, 1)})
    (tmp_path / "map.csv").write_text("file,tx,rx\nC:\\scans\\Run.s2p,3,5\n")
    scan = invscat.read(directory, port_map=tmp_path / "map.csv")
    assert (scan.transmitter_ports.tolist(), scan.receiver_ports.tolist()) == ([3], [5])


def test_two_files_of_one_pair_are_rejected(tmp_path):
    write_two_port_files(tmp_path, {"tx1_rx2.s2p": (0, 1), "1-2.s2p": (0, 1)})
    with pytest.raises(invscat.InputError, match="same pair"):
        invscat.read(tmp_path)
