import re

import numpy as np
import pytest

from terrasigma.errors import InputError
from terrasigma.lidar.acceptance.contract import Limit, parse_contract, read_contract
from terrasigma.lidar.acceptance.rules import Rules
from terrasigma.lidar.acceptance.strata import OVERLAP_FLAG
from terrasigma.lidar.schemes import load_scheme


def parse(text, scheme="asprs"):
    return parse_contract(text, load_scheme(scheme), "deal.toml")


@pytest.mark.parametrize("written", ["0.007", '"0.7%"', '" 0,7 % "', '"0.007"', "7e-3", '".7%"'])
def test_limits_as_users_write_them(written):
    assert parse(f"overall = {written}").limits == (Limit("overall", None, 0.007),)


def test_classes_by_name_or_code(tmp_path):
    text = 'Required = ["Shield_Wire", 6]\r\n[classes]\r\nGROUND.Omission = "1%"\r\n'
    (tmp_path / "deal.toml").write_bytes((text + "4.commission = 0.03").encode("utf-8-sig"))
    contract = parse(read_contract(tmp_path / "deal.toml"))
    assert contract.required == {"shield wire", "building", "ground", "vegetation"}
    assert contract.limits == (
        Limit("omission", "ground", 0.01),
        Limit("commission", "vegetation", 0.03),
    )
    assert contract.confidence == 0.95


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("overall = 2", 'overall = 2 is ambiguous; write "2%"'),
        ("overall = 0.5", 'write "0.5%" or "50%"'),
        ("overall = 2%", "with the quotes"),
        ("overall = 0", "no sample can show"),
        ("overall = nan", "no sample can show"),
        ("overall = true", "write a share"),
        ("confidence = 95\noverall = 0.02", 'write "95%"'),
        ("confidence = 0.05\noverall = 0.02", "more than half"),
        ("overal = 0.02", "'overal', which is not one of"),
        ("classes.ground.omision = 0.02", "'omision', which is not one of"),
        ("classes.trees.omission = 0.02", "'trees' is no class"),
        ("classes.40.omission = 0.02", "'40' is no class"),
        ("classes.ground = 0.02", "must be a table"),
        ("classes.3.omission = 0.02\nclasses.5.omission = 0.01", "vegetation twice"),
        ("classes.ground.omission = 0.02\nignore = [2]", "requires ground and ignores"),
        ("overall = 0.02\nignore = [300]", "not a class code"),
        ("", "sets no limit"),
    ],
)
def test_a_bad_contract_is_refused_by_name(text, message):
    with pytest.raises(InputError, match=rf"^contract deal\.toml .*{re.escape(message)}"):
        parse(text)


def test_an_unreadable_contract(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        read_contract(tmp_path / "missing.toml")


@pytest.mark.parametrize(
    ("scheme", "terms", "code", "truth", "is_wrong"),
    [
        ("asprs", "", 3, "vegetation", False),
        ("asprs", "", 6, "vegetation", True),
        ("asprs", "", 2, "other", True),
        ("asprs", "", 1, "building", True),
        ("asprs", "", 0, "building", True),
        ("asprs", "", 1, "wire", False),
        ("asprs", "required = []", 1, "building", False),
        ("asprs", "required = ['wire']", 1, "wire", True),
        ("asprs", "required = ['wire']", 1, "building", False),
        ("asprs", "", 2, "road", False),
        ("asprs", "required = ['road']", 2, "road", True),
        ("asprs", "", 12, "ground", None),
        ("asprs", "", 40, "ground", None),
        ("asprs", "required = ['ground']", 12, "ground", True),
        ("asprs", "required = ['ground']", 40, "ground", True),
        ("asprs", "required = ['ground']\nignore = [12]", 12, "ground", None),
        ("asprs", "classes.ground.commission = 0.02", 1, "building", True),
        ("asprs", "classes.ground.omission = 0.02", 12, "ground", None),
        ("asprs", "classes.ground.omission = 0.02", 40, "ground", True),
        ("asprs", "", 1 + OVERLAP_FLAG, "ground", None),
        ("asprs", "", 6 + OVERLAP_FLAG, "ground", True),
        ("asprs", "", 6 + OVERLAP_FLAG, "building", False),
        ("asprs", "required = ['ground']", 1 + OVERLAP_FLAG, "ground", True),
        ("asprs", "required = ['ground']\nignore = [12]", 1 + OVERLAP_FLAG, "ground", None),
        ("ahn", "", 1 + OVERLAP_FLAG, "ground", None),
        ("asprs", "required = ['ground']\nclasses.road.omission = 0.02", 12, "road", True),
        ("ahn", "required = []", 1, "building", True),
        ("ahn", "", 1, "tower", False),
        ("ahn", "required = ['tower']", 1, "tower", True),
        ("lidarhd", "", 67, "building", False),
        ("lidarhd", "required = ['building']", 67, "building", True),
        ("lidarhd", "required = ['building']", 66, "building", None),
        ("swisstopo", "", 6, "facade", False),
    ],
)
def test_what_is_an_error(scheme, terms, code, truth, is_wrong):
    """None is a point that is not tested."""
    rules = Rules(load_scheme(scheme), parse(f"overall = 0.02\n{terms}", scheme), {2, 3, 6, code})
    wrong = rules.wrong[code, rules.names.index(truth)] if rules.tested_codes[code] else None
    assert wrong == is_wrong


@pytest.mark.parametrize("name", ["asprs", "ahn", "lidarhd", "swisstopo", "ground-only"])
def test_a_further_limit_excuses_no_error_and_dilutes_none(name):
    scheme, random = load_scheme(name), np.random.default_rng(0)
    known = [0, 12, 40, *scheme.partial, *(code for c in scheme.classes for code in c.codes)]
    for _ in range(20):
        codes = random.choice(known, 6) + OVERLAP_FLAG * (random.random(6) < 0.2)
        listed = random.choice(scheme.names, random.integers(3)).tolist()
        text = "overall = 0.02\n" + f"required = {listed}\n" * random.integers(2)
        before = Rules(scheme, parse(text, name), codes)
        for limited in random.permutation(scheme.names)[:4]:
            text += f'classes."{limited}".{random.choice(["omission", "commission"])} = 0.02\n'
            after = Rules(scheme, parse(text, name), codes)
            assert (after.wrong >= before.wrong).all(), text
            was, now = (
                (rules.outcomes("overall", None), rules.tested_codes[:, None])
                for rules in (before, after)
            )
            assert (now[0].bad & now[1] >= was[0].bad & was[1]).all(), text
            assert (now[0].good & now[1] <= was[0].good & was[1]).all(), text
            before = after
