"""Every table and settings file of the lidar commands, in each encoding that Notepad offers."""

import pytest

from terrasigma.errors import InputError
from terrasigma.io.checkpoints import read_checkpoints
from terrasigma.io.decoding import decode_text
from terrasigma.io.folders import tile_paths
from terrasigma.io.tile_index import read_index
from terrasigma.lidar.acceptance.contract import parse_contract, read_contract
from terrasigma.lidar.positions.levels import load_levels
from terrasigma.lidar.schemes import load_scheme


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_each_reader_takes_each_encoding(tmp_path, converted, encoding):
    def saved(name, text):
        (tmp_path / name).write_text(text, encoding, newline="\r\n")
        return tmp_path / name

    scheme = load_scheme(saved("scheme.toml", '[classes]\nsol = 2\n"bâtiment" = 6\n'))
    assert scheme.class_name(6) == "bâtiment"
    contract = read_contract(saved("deal.toml", '[classes."Bâtiment"]\nomission = "1%"\n'))
    assert parse_contract(contract, scheme, "deal").limits[0].class_name == "bâtiment"
    assert load_levels(saved("levels.toml", '["Qualité"]\ndensity = 8\n'))[0].name == "Qualité"
    assert read_checkpoints(saved("points.csv", "id;x;y;z\nCôte;1;2;3,5\n")).names == ["Côte"]
    [table] = read_index(saved("index.csv", "forêt.laz\nprés.laz\n")).tables
    assert [*table.columns.values()] == [["forêt.laz", "prés.laz"]]
    assert tile_paths(saved("tiles.txt", "forêt.laz\n")) == [tmp_path / "forêt.laz"]
    cloud = converted(saved("cloud.csv", "Höhe\tx\ty\n3,5\t1\t2\n"))
    assert cloud.xyz.tolist() == [[1, 2, 3.5]]


def test_the_head_of_a_file_may_stop_within_a_character():
    assert decode_text("é é".encode()[:-1], is_whole=False).startswith("é ")
    assert decode_text("Côté".encode("cp1252")) == "Côté"


def test_quotes_and_spaces_from_a_word_processor_are_understood():
    contract = parse_contract("overall\xa0= “0,5\xa0%”", load_scheme("asprs"), "deal")
    assert contract.limits[0].share == 0.005


@pytest.mark.parametrize(
    ("data", "finding"),
    [
        (b"[QL1]\ndensity = 2,5", "line 2, 'density = 2,5': write decimals with a point"),
        (b"a = " + b"[" * 5000, "nested too deeply"),
        (b"PK\3\4\0\0", "is not text"),
        (b"#" * 2_000_000, "2,000,000 bytes, over the limit of 1,048,576"),
    ],
    ids=["decimal comma", "nested", "binary", "huge"],
)
def test_settings_that_cannot_be_read_say_why(tmp_path, data, finding):
    (path := tmp_path / "mine.toml").write_bytes(data)
    for read in (load_scheme, load_levels, lambda p: parse_contract(read_contract(p), None, p)):
        with pytest.raises(InputError, match=f"mine.toml .*{finding}"):
            read(path)
