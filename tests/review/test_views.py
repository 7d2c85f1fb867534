import numpy as np
import pyproj
import pytest
from reviews import FOOT, RefusedError, Yard, draw_sample
from scenes import CORNER, write_tile

from terrasigma.lidar.acceptance.sample_file import judgements
from terrasigma.lidar.auditing import guide
from terrasigma.lidar.reviewing import views
from terrasigma.lidar.reviewing.verdicts import standing_verdicts


@pytest.mark.parametrize("span", [700, guide.SPAN_POINTS])
def test_a_view_holds_the_finding_and_then_what_is_near(yard, serve, tmp_path, monkeypatch, span):
    monkeypatch.setattr(guide, "SPAN_POINTS", span)
    withheld = np.arange(len(yard.xyz)) % 10 == 0
    audit = yard.audit(tmp_path / "audit", [yard.write(tmp_path / "a.laz", withheld=withheld)])
    view = serve(audit).view(rank=3)
    rows, wire = yard.rows_of(view), yard.rows["wire"]
    np.testing.assert_array_equal(rows[: view["subject"]], wire)
    np.testing.assert_array_equal(view["delivered"], yard.delivered[rows])
    np.testing.assert_array_equal(view["suggested"], yard.suggested[rows])
    own = yard.xyz[wire, :2]
    gaps = np.hypot(*(yard.xyz[:, :2] - yard.xyz[:, :2].clip(own.min(0), own.max(0))).T)
    surely, perhaps = (set(np.flatnonzero((gaps < d) & ~withheld)) for d in (24.99, 25.01))
    assert surely <= set(rows) <= perhaps | set(wire)
    assert len(set(rows)) == len(rows)


def test_only_the_surroundings_are_thinned_and_least_beside_the_finding(serve, tmp_path):
    yard = Yard(n_ground=330_000)
    large = np.flatnonzero((yard.xyz[:, 0] < 30) & (yard.delivered == 2))
    yard.suggested[large] = 9
    audit = yard.audit(tmp_path / "audit", [yard.write(tmp_path / "a.las")], [large])
    client = serve(audit)
    view = client.view(rank=1)
    assert view["subject"] == len(large) > 100_000
    around = view["xyz"][len(large) :, 0] + view["position"][0] - CORNER[0]
    assert len(around) == views.AROUND_FINDING
    kept, there = (np.histogram(x, [30, 35, 50, 55])[0] for x in (around, yard.xyz[:, 0]))
    assert kept[0] == pytest.approx(there[0], rel=0.01)
    assert kept[2] < 0.95 * there[2]
    client.judge(1, kept=np.arange(len(large)) % 3 == 0)
    np.testing.assert_array_equal(standing_verdicts(audit.folder)[0].rows, large[::3])


def test_feet_and_degrees_look_as_metres_do(yard, serve, tmp_path):
    x, y, z = (yard.xyz + CORNER).T
    degrees = np.c_[*pyproj.Transformer.from_crs(32631, 4326, always_xy=True).transform(x, y), z]
    options = {"crs": 4326, "scales": (1e-8, 1e-8, 0.001), "classification": yard.delivered}
    paths = {
        FOOT: yard.write(tmp_path / "feet.laz", FOOT, crs=2222),
        111_150: write_tile(tmp_path / "degrees.laz", degrees, **options),
    }
    shed = yard.xyz[yard.rows["shed"]]
    for metres, path in paths.items():
        view = serve(yard.audit(tmp_path / path.stem, [path])).view(rank=1)
        seen = view["xyz"][: view["subject"]]
        np.testing.assert_allclose(seen - seen[0], shed - shed[0], atol=0.005)
        assert view["z"] + seen[0, 2] == pytest.approx(shed[0, 2] + CORNER[2], abs=0.005)
        assert 1 / view["units_per_metre"][1] == pytest.approx(metres, rel=0.002)


def test_a_stray_point_far_away_can_be_shown(yard, serve, tmp_path):
    [stray] = yard.rows["ground"][:1]
    yard.xyz[stray] = -CORNER
    path = yard.write(tmp_path / "a.laz", scales=(0.01,) * 3)
    view = serve(yard.audit(tmp_path / "audit", [path], [np.array([stray])])).view(rank=1)
    assert len(view["xyz"]) == 1
    np.testing.assert_allclose([*view["position"], view["z"]], 0, atol=0.01)


def test_the_sample_sends_the_same_bytes_whatever_the_classes_and_findings(yard, serve, tmp_path):
    rows, random, sent = [yard.rows[name][0] for name in yard.rows], np.random.default_rng(1), []
    for version in range(2):
        audit = yard.audit(tmp_path / "audit", [yard.write(tmp_path / "a.laz")], [rows[version:]])
        draw_sample(audit, rows)
        client = serve(audit, sample=True)
        sent.append([client.request("GET", client.address.path)[1]])
        sent[-1].append(client.raw("sample/listing"))
        for number in range(len(rows)):
            sent[-1].append(client.raw("sample/view", number=number))
            sent[-1].append(client.raw("sample/judge", number=number, **{"class": None}))
        yard.delivered, yard.suggested = random.choice([1, 2, 7, 9], (2, len(yard.xyz)))
        yard.label_error = random.random(len(yard.xyz))
    assert sent[0] == sent[1]


def test_the_sample_hides_the_order_of_the_file(yard, audit, serve):
    draw_sample(audit, [4321])
    client = serve(audit)
    assert b"4321" not in client.raw("sample/listing")
    rows = yard.rows_of(client.view("sample", number=0))
    assert rows[0] == 4321
    assert abs(np.corrcoef(rows, range(len(rows)))[0, 1]) < 0.1


def test_judging_the_sample(yard, audit, serve):
    points = draw_sample(audit, [yard.rows["wire"][0], 7])
    client = serve(audit)
    assert not client.address.path.endswith("sample")
    client.call("sample/listing")
    assert client.view("sample", number=0)["bearing"] == pytest.approx(90, abs=1)
    for message in ({"number": 0, "class": "lava"}, {"number": 0}, {"number": 5, "class": None}):
        with pytest.raises(RefusedError, match=r"^400"):
            client.call("sample/judge", **message)
    client.call("sample/judge", number=0, **{"class": "wire"})
    with pytest.raises(RefusedError, match="another window"):
        client.call("sample/judge", number=0, **{"class": "ground"})
    assert client.call("sample/judge", number=1, **{"class": None})["waiting"] == 0
    assert client.call("sample/undo")["points"][0]["number"] == 1
    assert {p: j.class_name for p, j in judgements(audit).items()} == {points[0]: "wire"}
    assert not standing_verdicts(audit.folder)

    for rank in (1, 2, 3):
        client.judge(rank)
    assert serve(audit).address.path.endswith("sample")
