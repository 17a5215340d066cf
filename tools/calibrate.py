"""Predict public timings of Trainium with the timing model, and print each error.

The figures and their sources are in calibration/measurements.csv. PATTERNS, such as 'copy-*', pick rows.
"""

import csv
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import click
from calibration import instructions, kernels, mechanisms, transfers

PREDICTIONS = instructions.PREDICTIONS | transfers.PREDICTIONS | kernels.PREDICTIONS | mechanisms.PREDICTIONS

KNOWN_GAPS = {
    "mm-fp32-k64-done": "850 ns later than the device traces show for a throttled product",
    "mm-bf16-k96-m1-n512": "an outlier: more than one column a cycle",
    "stream-lnc2-dyn-6k": "an outlier: above the rating of the HBM stack",
    "stream-lnc2-dyn-9k": "an outlier: above the rating of the HBM stack",
}
"""Rows that the model does not try to match. They are printed, and left out of the means."""

AIMS = {
    "instruction": (0.04, None),
    "dma": (0.04, None),
    "kernel": (0.04, 0.16),
    "trace": (0.04, None),
    "mechanism": (0.08, 0.2),
    "restated": (0.08, 0.2),
}
"""For each group, the greatest mean and worst error."""


class Measurement(NamedTuple):
    name: str
    group: str
    value: float
    unit: str

    def predicted(self) -> float:
        return PREDICTIONS[self.name]() / (1000 if self.unit == "us" else 1)


def measurements() -> list[Measurement]:
    with (Path(__file__).parent / "calibration" / "measurements.csv").open(encoding="utf-8") as table:
        return [Measurement(row["id"], row["group"], float(row["value"]), row["unit"]) for row in csv.DictReader(table)]


@click.command(help=__doc__)
@click.argument("patterns", nargs=-1)
def main(patterns: tuple[str, ...]) -> None:
    chosen = [row for row in measurements() if any(fnmatchcase(row.name, pattern) for pattern in patterns or "*")]
    if not chosen:
        raise click.UsageError(f"no row matches {' '.join(patterns)}; try a pattern such as 'copy-*'")
    errors: dict[str, dict[str, float]] = {}
    click.echo(f"{'row':36}{'measured':>11}{'predicted':>11}{'error':>8}  unit")
    for row in chosen:
        predicted = row.predicted()
        error = predicted / row.value - 1
        gap = f"  known gap: {KNOWN_GAPS[row.name]}" if row.name in KNOWN_GAPS else ""
        click.echo(f"{row.name:36}{row.value:11.5g}{predicted:11.5g}{error:+8.1%}  {row.unit}{gap}")
        if not gap:
            errors.setdefault(row.group, {})[row.name] = abs(error)
    click.echo(f"\n{'group':14}{'rows':>5}{'mean':>8}{'worst':>8}")
    for group, found in errors.items():
        average, worst, (mean_aim, worst_aim) = mean(found.values()), max(found, key=found.get), AIMS[group]
        over = average > mean_aim or (worst_aim is not None and found[worst] > worst_aim)
        verdict = ", over the aim" if over else ""
        click.echo(f"{group:14}{len(found):5}{average:8.1%}{found[worst]:8.1%}  {worst}{verdict}")


if __name__ == "__main__":
    main()
