import errno

import pytest

from terrasigma.errors import OutputError
from terrasigma.io.outputs import check_output, whole_file


def test_an_existing_file_needs_overwrite(tmp_path):
    path = tmp_path / "out.laz"
    path.write_text("old")
    with pytest.raises(OutputError, match="--overwrite"):
        check_output(path, overwrite=False)
    check_output(path, overwrite=True)
    assert path.read_text() == "old"


@pytest.mark.parametrize("route", ["symlink_to", "hardlink_to", "new/../in.laz", "in.laz"])
def test_an_input_is_never_an_output(tmp_path, route):
    source, path = tmp_path / "in.laz", tmp_path / route
    source.touch()
    if route.endswith("_to"):
        getattr(path, route)(source)
    with pytest.raises(OutputError, match="also an input"):
        check_output(path, inputs=[tmp_path / "missing.laz", source], overwrite=True)


def test_folders_are_made_but_not_replaced(tmp_path):
    check_output(tmp_path / "a" / "b" / "out.laz", overwrite=False)
    assert list((tmp_path / "a" / "b").iterdir()) == []
    with pytest.raises(OutputError, match="is a folder"):
        check_output(tmp_path / "a", overwrite=True)


def test_an_unwritable_place_is_found_up_front(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match="cannot be written"):
        check_output(tmp_path / "file" / "out.laz", overwrite=False)


def test_a_file_appears_whole_with_normal_permissions(tmp_path):
    path, plain = tmp_path / "out.laz", tmp_path / "plain"
    plain.touch()
    with whole_file(path) as partial:
        partial.write_text("new")
        assert list(tmp_path.glob("*.la[sz]*")) == []
    assert path.read_text() == "new"
    assert path.stat().st_mode == plain.stat().st_mode


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), OutputError)],
)
def test_a_failure_leaves_the_old_file_alone(tmp_path, failure, raised):
    path = tmp_path / "out.laz"
    path.write_text("old")
    with pytest.raises(raised), whole_file(path) as partial:  # noqa: PT012
        partial.write_text("half")
        raise failure
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"
