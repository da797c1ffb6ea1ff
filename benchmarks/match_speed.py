"""`rowmill match` on 100k contacts and 500k people, beside Splink; then more contacts, a crowd, and an
index."""

import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks import labelled, population
from benchmarks.match_quality import show
from benchmarks.measure import ROWMILL, agree, describe_machine, digest, ratio, run, side_by_side, writing


def main():
    describe_machine()
    with tempfile.TemporaryDirectory() as name:
        folder = population.lay_out(Path(name), 500_000, 1_000_000)

        def matching(contacts, reference="reference.csv", output="out.csv"):
            return writing(folder, output, ROWMILL, "match", contacts, output, "--reference", reference)

        for file in ("contacts", "truth"):
            (folder / f"{file}.csv").rename(folder / f"all-{file}.csv")
            pl.read_csv(folder / f"all-{file}.csv", infer_schema=False).head(100_000).write_csv(
                folder / f"{file}.csv"
            )
        peer = [sys.executable, "-m", "benchmarks.splink_peer", "population", folder, folder / "splink.csv"]
        contenders = {"rowmill": matching("contacts.csv"), "Splink": lambda: run(peer)}
        ours, theirs = side_by_side("100k contacts against 500k", contenders, rounds=3).values()
        for who, output in (("rowmill", "out.csv"), ("Splink", "splink.csv")):
            show(who, labelled.score(folder, labelled.answers_in(folder / output)))
        ratio("wall, rowmill / Splink", ours.wall / theirs.wall)
        ratio("memory, rowmill / Splink", ours.tree_mb / theirs.tree_mb)

        crowd = {
            "email": pl.lit("info@example.com"),
            "street": pl.lit("1 Tower Road"),
            "zip": pl.lit("10001"),
        }
        for file in ("contacts", "reference"):
            table = pl.read_csv(folder / f"{file}.csv", infer_schema=False)
            fifth = pl.int_range(pl.len()) % 5 == 0
            shared = {column: pl.when(fifth).then(value).otherwise(column) for column, value in crowd.items()}
            table.with_columns(**shared).write_csv(folder / f"crowded-{file}.csv")
        contenders = {
            "1M contacts": matching("all-contacts.csv", output="other.csv"),
            "a fifth share two values": matching(
                "crowded-contacts.csv", "crowded-reference.csv", "other.csv"
            ),
        }
        more, crowded = side_by_side("Against 100k contacts", contenders, rounds=1).values()
        ratio("wall, 1M / 100k", more.wall / ours.wall)
        ratio("memory, 1M / 100k", more.tree_mb / ours.tree_mb)
        ratio("wall, with a crowd / without", crowded.wall / ours.wall)

        pl.read_csv(folder / "contacts.csv", infer_schema=False).head(5).write_csv(folder / "five.csv")
        indexing = [ROWMILL, "match", "--reference", "reference.csv", "--save-index", "people.index"]
        contenders = {
            "build the index": writing(folder, "people.index", *indexing),
            "five contacts": matching("five.csv", "people.index", "other.csv"),
        }
        build, five = side_by_side("An index of 500k", contenders, rounds=5).values()
        ratio("wall, build / five contacts", build.wall / five.wall)
        matching("contacts.csv", "people.index", "other.csv")()
        agree("with and without the index", digest(folder / "out.csv"), digest(folder / "other.csv"))


if __name__ == "__main__":
    main()
