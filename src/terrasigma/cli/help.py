"""Help in plain text and in sections, without the Python types that Typer would print."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        shown = [p for p in self.params if p.required or p.param_type_name == "argument"]
        terms = (_term(p, p.opts[-1:]) if p.required else f"[{_term(p)}]" for p in shown)
        return [*terms, "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        params: list[Any] = sorted(self.get_params(ctx), key=lambda p: p.param_type_name)
        rows = (
            (
                p.rich_help_panel or f"{p.param_type_name.capitalize()}s",
                _term(p, sorted(p.opts + p.secondary_opts, key=len)),
                (p.help or "") + _default(p),
            )
            for p in params
        )
        _write_sections(formatter, rows)


class Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args or ["--help"])

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Each with its whole first sentence, which Typer would cut short."""
        commands: dict[str, Any] = dict(self.commands)
        rows = (
            (own.rich_help_panel or "Commands", name, own.get_short_help_str(limit=200))
            for name, own in commands.items()
        )
        _write_sections(formatter, rows)


class App(typer.Typer):
    def __init__(self, help: str, cls: type[TyperGroup] = Group, **settings: Any) -> None:
        super().__init__(help=help, cls=cls, rich_markup_mode=None, **settings)

    def command(self, name: str | None = None, **settings: Any) -> Any:
        return super().command(name, cls=Command, **settings)


def _term(param: Any, flags: Iterable[str] = ()) -> str:
    """Without a `metavar`, a value is named by the last word of its option."""
    value = param.metavar or param.opts[0].replace("_", "-").rpartition("-")[2].upper()
    if param.param_type_name == "argument":
        return str(value)
    return ", ".join(flags) + f" {value}" * (not param.is_flag)


def _default(param: Any) -> str:
    if param.secondary_opts:
        return f" Default: {(param.opts if param.default else param.secondary_opts)[0]}."
    if param.default is None or isinstance(param.default, bool) or not param.show_default:
        return ""
    return f" Default: {param.default:{'g' * isinstance(param.default, float)}}."


def _write_sections(formatter: Any, rows: Iterable[tuple[str, str, str]]) -> None:
    sections = defaultdict(list)
    for title, term, text in rows:
        sections[title].append((term, text))
    for title, own in sections.items():
        with formatter.section(title):
            formatter.write_dl(own, col_max=26)
