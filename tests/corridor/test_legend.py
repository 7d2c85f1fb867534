from terrasigma.lidar.corridors.legend import (
    BUILDING,
    GROUND,
    OTHER,
    TOWER,
    VEGETATION,
    WIRE,
    Legend,
)
from terrasigma.lidar.schemes import load_scheme


def legend_of(folder, classes):
    path = folder / "scheme.toml"
    path.write_text("[classes]\n" + "\n".join(f'"{n}" = {c}' for c, n in enumerate(classes, 1)))
    return Legend.of(load_scheme(path))


def test_a_schemes_own_words_name_the_parts_of_a_line(tmp_path):
    legend = legend_of(tmp_path, ["car", "terrain", "trees", "buildings", "conductor", "pylon"])
    assert legend.kinds[1:7].tolist() == [OTHER, GROUND, VEGETATION, BUILDING, WIRE, TOWER]
    assert [legend.code_for(kind) for kind in (VEGETATION, WIRE, TOWER)] == [3, 5, 6]


def test_other_wires_and_poles_stay_obstacles(tmp_path):
    legend = legend_of(tmp_path, ["wire", "tower", "guy wire", "light pole"])
    assert legend.kinds[1:5].tolist() == [WIRE, TOWER, OTHER, OTHER]
