"""The risks and the power of `accept`, on simulated deliveries with a reviewer who is always right.

The product's own strata, plan, draws and bounds run on arrays, round by round as the command does.
"""

import argparse
from dataclasses import dataclass

import numpy as np

from terrasigma.lidar.acceptance.contract import DEFAULT_CONTRACT, OVERALL, parse_contract
from terrasigma.lidar.acceptance.design import plan, round_size
from terrasigma.lidar.acceptance.evidence import Evidence, joint_decision, try_limits
from terrasigma.lidar.acceptance.rules import Rules
from terrasigma.lidar.acceptance.sample_file import Round
from terrasigma.lidar.acceptance.strata import Strata, stratum_keys
from terrasigma.lidar.schemes import N_CODES, load_scheme
from terrasigma.uncertainty.betting import estimate
from terrasigma.uncertainty.sampling import draw

ASPRS = load_scheme("asprs")
CLASS_OF_CODE = np.array(
    [ASPRS.names.index(n) if n in ASPRS.names else 0 for n in map(ASPRS.class_name, range(N_CODES))]
)
LIMIT, N_POINTS, PATCH = 0.02, 100_000, 25
# Pairs of classes that are mistaken for each other, both ways alike. So ground is 45% of the
# points, vegetation 40%, building 14.5% and wire 0.5%, and every omission and commission is the
# overall rate.
CONFUSED = {(2, 5): 0.35, (2, 6): 0.10, (5, 6): 0.045, (5, 14): 0.005}
# The share of the wrong and of the right patches that each doubts.
MODELS = {"good": (0.95, 0.02), "mediocre": (0.6, 0.1), "useless": (0.1, 0.1), "blind": (0, 0.05)}


def limits(*names: str, kinds=("omission", "commission")) -> str:
    return "".join(f"classes.{name}.{kind} = {LIMIT}\n" for name in names for kind in kinds)


CONTRACTS = {
    "overall": DEFAULT_CONTRACT,
    "ground omission": limits("ground", kinds=["omission"]),
    "ground commission": limits("ground", kinds=["commission"]),
    "wire commission": limits("wire", kinds=["commission"]),
    "ground, both": limits("ground"),
    "ground and vegetation, both": limits("ground", "vegetation"),
    "building, both": limits("building"),
    "wire omission": limits("wire", kinds=["omission"]),
}


@dataclass
class Delivery:
    label_error: np.ndarray
    delivered: np.ndarray
    suggested: np.ndarray
    truth: np.ndarray

    def __post_init__(self) -> None:
        keys = stratum_keys(self.delivered, self.suggested, self.label_error)
        self.strata = Strata.of_points(keys, self.label_error)
        self._classes = CLASS_OF_CODE[self.truth[np.argsort(keys, kind="stable")]]
        self._starts = self.strata.sizes.cumsum() - self.strata.sizes

    def judged_round(self, key: str, chances: np.ndarray, size: int) -> tuple[Round, np.ndarray]:
        drawn, places = draw(key, chances, self.strata.sizes, size)
        new = Round(0, "", self.strata.keys, self.strata.sizes, chances, drawn, ())
        return new, self._classes[self._starts[drawn] + places]

    def terms(self, text: str):
        contract = parse_contract(text, ASPRS, "of the benchmark")
        return contract, Rules(ASPRS, contract, np.unique(self.delivered).tolist())


def simulate(rate: float, model: str, seed: int) -> Delivery:
    """Errors come in patches, and a patch is doubted or missed as a whole."""
    rng, parts = np.random.default_rng(seed), []
    for pair, share in CONFUSED.items():
        for truth, other in (pair, pair[::-1]):
            size = round(N_POINTS * share)
            wrong = np.arange(size) < np.ceil(rate * size - 1e-9)
            patch = np.unique(np.arange(size) // PATCH * 2 + ~wrong, return_inverse=True)[1]
            doubted = rng.random(patch[-1] + 1)[patch] < np.where(wrong, *MODELS[model])
            strength = rng.beta(*np.where(wrong & (model == "good"), [[8], [1]], [[1], [4]]))
            delivered, instead = np.where(wrong, [[other], [truth]], [[truth], [other]])
            chance = np.where(doubted, strength, 0.004 * strength)
            codes = delivered, np.where(doubted, instead, delivered), np.full(size, truth)
            parts.append((chance, *(c.astype(np.uint8) for c in codes)))
    return Delivery(*map(np.concatenate, zip(*parts, strict=True)))


def decide(delivery: Delivery, text: str, budget: int, seed: int) -> tuple[str, bool, int]:
    """The answer; whether looking after every verdict could have accepted; the verdicts used."""
    contract, rules = delivery.terms(text)
    rounds, judged, trials = [], np.empty(0, np.intp), []
    while len(judged) < budget and (not trials or joint_decision(trials) == "inconclusive"):
        chances, planned = plan(contract, rules, delivery.strata, trials)
        size = min(round_size(contract, planned, trials), budget - len(judged))
        new, classes = delivery.judged_round(f"{seed} {len(rounds)}", chances, size)
        rounds, judged = [*rounds, new], np.append(judged, classes)
        trials = try_limits(contract, rules, rounds, judged)
    return joint_decision(trials), all(trial.progress >= 1 for trial in trials), len(judged)


def design_effect(label_error, delivered, suggested, truth, size=1000, repeats=2000) -> float:
    """The variance of a simple random sample's overall error rate over our mean squared error.

    Codes are uint8 under `asprs`, and the contract is the default. `repeats` samples are drawn, so
    the figure is good to about 3%.
    """
    delivery = Delivery(label_error, delivered, suggested, truth)
    contract, rules = delivery.terms(DEFAULT_CONTRACT)
    rate = rules.wrong[delivered, CLASS_OF_CODE[truth]][rules.tested_codes[delivered]].mean()
    chances, _ = plan(contract, rules, delivery.strata)
    samples = (delivery.judged_round(str(seed), chances, size) for seed in range(repeats))
    estimates = [estimate(Evidence(rules, [r], c, OVERALL, None).told) for r, c in samples]
    return float(rate * (1 - rate) / size / np.mean((np.array(estimates) - rate) ** 2))


def measure_risks(count: int) -> None:
    print(f"Every rate at its limit; {count} deliveries, up to 5,000 verdicts, a look after each")
    texts = [(name, CONTRACTS[name]) for name in ("overall", "ground omission", "wire commission")]
    wrongly = np.zeros((len(texts), len(MODELS), 2))
    for seed in range(count):
        for column, model in enumerate(MODELS):
            delivery = simulate(LIMIT, model, seed)
            for row, (_, text) in enumerate(texts):
                answer, could_accept, _ = decide(delivery, text, 5000, seed)
                wrongly[row, column] += could_accept, answer == "reject"
    print("| Accepted / rejected |", " | ".join(MODELS), "|")
    for (name, _), row in zip(texts, wrongly / count, strict=True):
        print(f"| {name} |", " | ".join(f"{a:.1%} / {r:.1%}" for a, r in row), "|")


def measure_power(count: int, budget: int) -> None:
    print(f"Accepted at a quarter of the limit / rejected at 3 times it; {budget} verdicts")
    models = list(MODELS)[:3]
    rightly = np.zeros((len(CONTRACTS), len(models), 2))
    for seed in range(count):
        for column, model in enumerate(models):
            for side, (rate, right) in enumerate([(LIMIT / 4, "accept"), (3 * LIMIT, "reject")]):
                delivery = simulate(rate, model, seed)
                answers = [decide(delivery, text, budget, seed)[0] for text in CONTRACTS.values()]
                rightly[:, column, side] += np.equal(answers, right)
    print("| Limits of 2% on |", " | ".join(models), "|")
    for name, row in zip(CONTRACTS, rightly / count, strict=True):
        print(f"| {name} |", " | ".join(f"{a:.0%} / {r:.0%}" for a, r in row), "|")


def measure_precision() -> None:
    for model in MODELS:
        d = simulate(0.03, model, 0)
        effect = design_effect(d.label_error, d.delivered, d.suggested, d.truth)
        print(f"3% errors, {model} model: as precise as {effect:.2f} times as many random points")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["risks", "power", "precision"])
    parser.add_argument("--deliveries", type=int, default=1000)
    parser.add_argument("--verdicts", type=int, default=1000, help="for `power`")
    arguments = parser.parse_args()
    if arguments.measure == "risks":
        measure_risks(arguments.deliveries)
    elif arguments.measure == "power":
        measure_power(arguments.deliveries, arguments.verdicts)
    else:
        measure_precision()
