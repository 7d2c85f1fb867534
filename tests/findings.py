"""Findings with chosen values, for tests of what shows them."""

from dataclasses import replace

from terrasigma.report.finding import Finding


def finding(rank, x=500_050.0, y=5_000_050.0, half=2.0, **fields):
    outline = tuple((x + a * half, y + b * half) for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1)))
    labels = "labelled vegetation; looks like a building", 5, "high vegetation", 6, "building"
    usual = Finding(rank, "a.laz", *labels, 100, 0.8, 100 / rank, x, y, 9.0, 4, 3, 2, 90, outline)
    return replace(usual, **fields)
