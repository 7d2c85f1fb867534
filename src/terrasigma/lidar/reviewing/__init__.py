"""Verdicts on an audit's findings, and the page on which they are given."""
