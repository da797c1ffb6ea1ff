"""How right `rowmill match` is with no flags, beside Splink with settings for each task. Links are at 0.9."""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks import labelled
from benchmarks.measure import ROWMILL, ratio, run

SPLINK_SETTINGS = {
    "households": "households",
    "FEBRL4": "febrl",
    "FEBRL4, no ssn or birth date": "febrl-contact",
    "FEBRL4, 70% listed": "febrl",
    "FEBRL4, 70% listed, no ssn or birth date": "febrl-contact",
    "fake-1000": "fake-1000",
    "Senzing truth set": "senzing",
}


def show(name, score):
    bands = "; ".join(f"{band}: {right:.1%} of {count:,}" for band, (count, _, right) in score.bands.items())
    print(f"  {name:8} P {score.precision:.4f}  R {score.recall:.4f}  F1 {score.f1:.4f}   right at {bands}")


def main():
    if not (data := os.environ.get("ROWMILL_REFERENCE_DATA")):
        print("ROWMILL_REFERENCE_DATA is not set, so the quality of matching is not measured")
        return
    with tempfile.TemporaryDirectory() as name:
        output, pooled = Path(name, "out.csv"), []
        for title, task in labelled.tasks(Path(name), Path(data)).items():
            print(f"\n{title}")
            run([ROWMILL, "match", task / "contacts.csv", output, "--reference", task / "reference.csv"])
            show("rowmill", ours := labelled.score(task, labelled.answers_in(output)))
            run([sys.executable, "-m", "benchmarks.splink_peer", SPLINK_SETTINGS[title], task, output])
            show("Splink", labelled.score(task, labelled.answers_in(output)))
            output.unlink()
            pooled.append(ours.bands)
    print("\nAll tasks")
    for band in ("0.9 to 0.99", "0.99 and over"):
        found = [each[band] for each in pooled if band in each]
        links = sum(count for count, _, _ in found)
        ratio(
            f"right, % of {links:,} links at {band}",
            100 * sum(n * right for n, _, right in found) / links,
        )


if __name__ == "__main__":
    main()
