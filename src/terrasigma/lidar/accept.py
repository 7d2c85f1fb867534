"""Accept or reject an audited delivery, from a sample that a person judges blind."""

import hashlib
import json
import secrets
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import terrasigma
from terrasigma.errors import InputError
from terrasigma.io.outputs import check_output, whole_file
from terrasigma.lidar.acceptance import design, disclosures
from terrasigma.lidar.acceptance.contract import (
    DEFAULT_CONTRACT,
    OVERALL,
    Contract,
    parse_contract,
    read_contract,
)
from terrasigma.lidar.acceptance.population import Population
from terrasigma.lidar.acceptance.rules import Rules
from terrasigma.lidar.acceptance.sample_file import (
    Round,
    add_round,
    delivery_sha256,
    population_sha256,
    reopen_unsure,
)
from terrasigma.lidar.acceptance.standing import Standing, summarise_round
from terrasigma.lidar.acceptance.strata import WITHHELD, Strata, bands, delivered_codes
from terrasigma.lidar.auditing.folder import Audit, open_audit
from terrasigma.progress import Progress, silent
from terrasigma.report.acceptance import render_acceptance
from terrasigma.report.acceptance_facts import Acceptance, TileHash
from terrasigma.uncertainty.sampling import draw

REPORTS = "acceptance"
_MOST_SAMPLES = 100_000
_IMPRACTICAL = 5000
_MOST_ROUNDS_AT_ONCE = 20


def accept(
    folder: str | Path,
    contract: str | Path | None = None,
    *,
    seed: int | None = None,
    samples: int | None = None,
    recheck: bool = False,
    progress: Progress = silent,
) -> Acceptance:
    """Test what has been judged of the sample, and draw more while that decides nothing.

    `contract` is a TOML file; by default the audit's, or else 2% overall. `seed` is for the draws
    from now on; by default the last one, and at first a random one. `samples` draws that many more,
    whatever the answer. `recheck` makes the points that could not be told wait again.
    """
    if samples is not None and not 0 <= samples <= _MOST_SAMPLES:
        raise InputError(f"--samples takes 0 to {_MOST_SAMPLES:,}, not {samples}")
    audit = open_audit(folder)
    audit.check_can_be_sampled()
    given = read_contract(contract) if contract is not None else audit.settings.contract
    text = DEFAULT_CONTRACT if given is None else given
    terms = parse_contract(text, audit.settings.scheme, contract or f"of the audit in {folder}")
    for done, tile in enumerate(audit.tiles.values(), 1):
        audit.check_unchanged(tile)
        progress("Checking tiles", done, len(audit.tiles))
    population = Population(audit, progress)
    strata = population.strata
    codes = set(delivered_codes(strata.keys[bands(strata.keys) < WITHHELD]).tolist())
    rules = Rules(audit.settings.scheme, terms, codes)
    if not any(design.can_be_broken(limit, rules, strata) for limit in terms.limits):
        raise InputError(
            f"no point in {folder} can break a limit of the contract, so there is nothing to test; "
            "check the audit's --scheme, and name the required classes in a --contract"
        )
    if recheck:
        reopen_unsure(audit)
    standing = _extend(audit, terms, rules, population, seed, samples)
    disclosures.record_look(audit, text, len(standing.used), standing.decision)

    classes = standing.classes()
    left_out = disclosures.untested_points(rules, strata)
    points, tested = int(strata.sizes.sum()), int(strata.sizes[rules.tested(strata.keys)].sum())
    result = Acceptance(
        decision=standing.decision,
        cannot_accept=standing.cannot_accept,
        untested_share=(points - tested) / points,
        excused=standing.excused(),
        confidence=terms.confidence,
        overall=standing.rate(OVERALL, None),
        classes=classes,
        judged=len(standing.used),
        cannot_tell=standing.cannot_tell,
        waiting=standing.waiting,
        more_needed=standing.more_needed(),
        points=points,
        tested_points=tested,
        buffer_points=sum(audit.buffers[t.name].points for t in audit.distinct_tiles.values()),
        problems=tuple(audit.problems()),
        contract=text,
        is_default_contract=given is None,
        required_classes=tuple(sorted(rules.required)),
        untested=(*left_out, *disclosures.untested_qualities(terms, rules, classes)),
        history=tuple(disclosures.history(audit, text, standing.decision)),
        rounds=tuple(map(summarise_round, standing.rounds)),
        reviewers=standing.reviewers(),
        judgements_sha256=standing.judgements_sha256(),
        tiles=tuple(TileHash(t.name, t.points, t.sha256) for t in audit.tiles.values()),
        delivery_sha256=delivery_sha256(audit),
        model=audit.settings.model,
        model_sha256=audit.settings.model_sha256,
        version=terrasigma.__version__,
    )
    notes = [
        *_notes_on_contract(audit, given, terms, rules, strata),
        *_notes_on_sample(standing, seed),
        *_notes_on_thinning(standing.thinned(), terms, rules),
    ]
    result = replace(result, notes=tuple(notes))
    return replace(result, report=_write_report(audit.folder, result))


def _extend(
    audit: Audit,
    terms: Contract,
    rules: Rules,
    population: Population,
    seed: int | None,
    samples: int | None,
) -> Standing:
    strata = population.strata
    standing = Standing(audit, terms, rules, strata)
    if seed is None:
        seed = standing.rounds[-1].seed if standing.rounds else secrets.randbelow(10**9)
    # In a small delivery a whole round can fall on points that are judged already.
    for _ in range(_MOST_ROUNDS_AT_ONCE):
        chances, planned = design.plan(terms, rules, strata, standing.trials)
        count = samples or 0
        if samples is None and standing.is_open and not standing.waiting:
            count = design.round_size(terms, planned, standing.trials)
        if count:
            number = len(standing.rounds) + 1
            key = f"{seed} {population_sha256(audit)} {number}"
            drawn, places = draw(key, chances, strata.sizes, count)
            points = population.locate(strata.keys[drawn], places)
            model = audit.settings.model_sha256
            new = Round(seed, model, strata.keys, strata.sizes, chances, drawn, points)
            add_round(audit, number, new)
            standing = Standing(audit, terms, rules, strata)
        if samples or not count:
            break
    if not standing.rounds:
        raise InputError(f"{audit.folder} has no sample yet; leave out --samples 0")
    return standing


def _notes_on_contract(
    audit: Audit, text: str | None, terms: Contract, rules: Rules, strata: Strata
) -> Iterator[str]:
    if text is None:
        yield "No contract was given, so the limit is 2% of points wrong, at 95% confidence."
    elif audit.settings.contract not in (None, text):
        yield "This is not the contract that the audit was given."
    for limit in terms.limits:
        what = f"{limit.class_name} {limit.kind}" if limit.class_name else "the overall rate"
        fewest = design.fewest_draws(limit, terms, rules, strata)
        if not fewest:
            yield f"No delivered point can count toward {what}, so its limit is met as it stands."
        elif np.isinf(fewest):
            yield f"No point is delivered as {limit.class_name}, so {what} can only be rejected."
        elif fewest > _IMPRACTICAL:
            yield (
                f"Accepting {what} takes some {design.round_up(fewest):,} points or more, since "
                "errors may hide anywhere. Far fewer can reject it."
            )
    codes = np.unique(delivered_codes(strata.keys[rules.tested(strata.keys)]))
    if vague := np.unique(rules.codes[codes[rules.says_nothing[codes]]]).tolist():
        yield (
            f"Points with codes {vague}, which name no class, are errors where they are of a class "
            f"that the contract names. If it allows them, add ignore = {vague} to it."
        )
    if metres := audit.settings.scheme.near_ground:
        yield (
            f"The scheme's tolerance of {metres:g} m around the ground is not applied: "
            "a point that is judged to be ground must be delivered as ground."
        )


def _notes_on_sample(standing: Standing, seed: int | None) -> Iterator[str]:
    if seed is not None and seed != standing.rounds[-1].seed:
        yield f"Seed {seed} was not used: nothing was drawn, and a sample is never drawn afresh."
    if standing.held_back:
        yield f"Judgements that wait for earlier points to be judged: {standing.held_back:,}."
    if standing.cannot_tell and standing.is_open:
        yield (
            f"Points that could not be told: {standing.cannot_tell:,}. They count against both "
            "answers; `accept --recheck` puts them back to be judged."
        )


def _notes_on_thinning(thinned: list[str], terms: Contract, rules: Rules) -> Iterator[str]:
    if thinned:
        others = json.dumps(sorted(rules.required.difference(thinned)), ensure_ascii=False)
        limited = [name for name in thinned if name in {x.class_name for x in terms.limits}]
        yield (
            f"Most of the errors are {' or '.join(thinned)} left unclassified. "
            f"To allow that, write required = {others} in the contract"
            + (f", and set no limit on {' or '.join(limited)}." if limited else ".")
        )


def _write_report(folder: Path, result: Acceptance) -> Path:
    """Named by its contents, so that none is ever replaced: it may have been signed."""
    page = render_acceptance(result, folder.resolve().name).encode()
    name = f"{result.judged:05}-{result.decision}-{hashlib.sha256(page).hexdigest()[:8]}.html"
    path = folder / REPORTS / name
    if not path.exists():
        check_output(path, overwrite=False)
        with whole_file(path) as partial:
            partial.write_bytes(page)
    return path
