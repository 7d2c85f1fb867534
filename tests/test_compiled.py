import subprocess
import sys


def test_a_cached_kernel_follows_a_change_to_a_helper_in_another_file(tmp_path):
    (tmp_path / "user.py").write_text(
        "from helper import ANSWER\nfrom terrasigma.compiled import kernel\n"
        "@kernel\ndef answer():\n    return ANSWER\n"
    )
    for answer in (1, 22):
        (tmp_path / "helper.py").write_text(f"ANSWER = {answer}\n")
        command = [sys.executable, "-c", "import user; print(user.answer())"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == answer
    assert list(tmp_path.rglob("*.nbc"))
