"""A small audited yard whose every point is known, and a client that calls as the page does."""

import base64
import json
from http.client import HTTPConnection
from itertools import pairwise, product
from urllib.parse import urlsplit

import numpy as np
from audits import write_audit
from scenes import CORNER, write_tile
from scipy.spatial import KDTree

from terrasigma.lidar.acceptance.sample_file import Round, SamplePoint, add_round

FOOT = 0.3048


def ground_level(xy):
    return 0.1 * xy[:, 0]


class Yard:
    """Sloping ground with a shed and a wire labelled vegetation, and a bush labelled building."""

    def __init__(self, seed=0, n_ground=6400):
        random = np.random.default_rng(seed)
        boxes = {  # Points, two corners with z above the ground, delivered code and suggested.
            "ground": (n_ground, (0, 0, 0), (80, 80, 0), 2, 2),
            "shed": (400, (10, 10, 3), (20, 16, 3), 5, 6),
            "bush": (200, (50, 50, 0.1), (53, 53, 3.5), 6, 5),
            "wire": (100, (5, 70, 9), (75, 70, 9), 5, 14),
        }
        xyz = np.vstack([random.uniform(low, high, (n, 3)) for n, low, high, *_ in boxes.values()])
        order = random.permutation(len(xyz))
        counts, _, _, delivered, suggested = zip(*boxes.values(), strict=True)
        parts, self.delivered, self.suggested = (
            np.repeat(values, counts)[order] for values in (list(boxes), delivered, suggested)
        )
        self.xyz = xyz[order]
        self.heights = self.xyz[:, 2].copy()
        self.xyz[:, 2] += ground_level(self.xyz)
        self.intensity = random.integers(0, 1000, len(xyz))
        self.rows = {name: np.flatnonzero(parts == name) for name in boxes}
        self.label_error = np.where(parts == "ground", 0.01, 0.9)

    def write(self, path, unit=1.0, **options):
        options = {"classification": self.delivered, "intensity": self.intensity} | options
        return write_tile(path, (self.xyz + CORNER) / unit, **options)

    def audit(self, folder, paths, groups=None, **options):
        """The findings are by default the shed, the bush and the wire, in that order."""
        groups = [self.rows[n] for n in ("shed", "bush", "wire")] if groups is None else groups
        tiles = [(path, self.label_error, self.suggested, groups) for path in paths]
        return write_audit(folder, tiles, **options)

    def rows_of(self, view):
        """Its point at each of a view's."""
        origin = np.r_[view["position"], view["z"]] - CORNER
        distances, rows = KDTree(self.xyz).query(view["xyz"] + origin)
        assert distances.max() < 0.003
        return rows


class TiledYard:
    """The yard cut at `cuts` along both axes, into tiles of two point formats and scales.

    Each tile also holds the points within `buffer` metres. `rows` are the yard's, by tile.
    """

    def __init__(self, yard, folder, cuts, buffer=0, **options):
        folder.mkdir(exist_ok=True)
        self.yard, self.rows, tiles, buffers = yard, {}, [], []
        strips = list(enumerate(pairwise([-np.inf, *cuts, np.inf])))
        xy, label_error = yard.xyz[:, :2], yard.label_error
        for (i, across), (j, along) in product(strips, strips):
            low, high = np.transpose([across, along])
            rows, own = (
                np.flatnonzero(((xy >= low - extra) & (xy < high + extra)).all(axis=1))
                for extra in (buffer, 0)
            )
            kind = {"point_format": 1, "scales": (0.0005,) * 3} if (i + j) % 2 else {}
            kind |= {"classification": yard.delivered[rows], "intensity": yard.intensity[rows]}
            path = write_tile(folder / f"{i}-{j}.laz", yard.xyz[rows].round(3) + CORNER, **kind)
            tiles.append((path, label_error[rows], yard.suggested[rows], []))
            buffers.append(~np.isin(rows, own))
            self.rows[path.name] = rows
        crossing = []
        for part in ("shed", "bush", "wire"):
            found = {n: np.flatnonzero(np.isin(r, yard.rows[part])) for n, r in self.rows.items()}
            crossing.append({name: rows for name, rows in found.items() if len(rows)})
        options = {"frames": [0] * len(tiles), "buffers": buffers, "crossing": crossing} | options
        self.audit = write_audit(folder / "audit", tiles, **options)


def draw_sample(audit, rows, name=None):
    [tile] = [audit.tiles[name]] if name else audit.tiles.values()
    points = [SamplePoint(tile.sha256, int(row)) for row in rows]
    one = np.ones(1, int)
    add_round(audit, 0, Round(1, "", one, one, one * 1.0, np.zeros(len(rows), int), points))
    return points


class RefusedError(Exception):
    pass


class Client:
    def __init__(self, url):
        self.address = urlsplit(url)
        self.root = self.address.path.removesuffix("sample")

    def request(self, method, path, body=None, headers=()):
        connection = HTTPConnection(self.address.hostname, self.address.port, timeout=60)
        try:
            connection.request(method, path, body, dict(headers))
            response = connection.getresponse()
            return response, response.read()
        finally:
            connection.close()

    def raw(self, path, **message):
        headers = {"Content-Type": "application/json"}
        response, body = self.request("POST", self.root + path, json.dumps(message), headers)
        if response.status != 200:
            raise RefusedError(f"{response.status} {body.decode()}")
        return body

    def call(self, path, **message):
        return json.loads(self.raw(path, **message))

    def view(self, mode="findings", **message):
        body = self.raw(f"{mode}/view", **message)
        end = 8 + int.from_bytes(body[:8], "little")
        view = json.loads(body[8:end])
        for name, dtype, size in view.pop("arrays"):
            end += -end % 8
            view[name] = np.frombuffer(body, dtype, size, end)
            end += view[name].nbytes
        return view | {"xyz": view["xyz"].reshape(-1, 3)}

    def judge(self, rank, verdict="confirmed", kept=None, **message):
        if kept is not None:
            message["kept"] = base64.b64encode(np.packbits(kept, bitorder="little")).decode()
        return self.call("findings/judge", rank=rank, verdict=verdict, **{"more": 99} | message)

    def statuses(self):
        """By rank."""
        total = sum(self.call("findings/listing")["counts"].values())
        listed = self.call("findings/listing", pinned=list(range(1, total + 1)))["findings"]
        return [finding["status"] for finding in listed]
