"""Loads of archives, and of compression that DuckDB lacks. The peer unpacks them, and then runs DuckDB."""

import shutil
import subprocess
import sys
from dataclasses import replace

from benchmarks.loads import inputs, jobs

_PARQUET = jobs.to_file("parquet")
_UNZIP = f"{sys.executable} -m zipfile -e ../in.zip ."  # which is quicker than unzip


def _packed(plain, name, pack, unpack):
    """An input and its job. `pack` makes `name` of the files of `plain`, and the peer runs `unpack`."""

    def write(query, path):
        (folder := path.with_name("plain")).mkdir()
        plain.write(query, folder / plain.path)
        subprocess.run(pack, shell=True, check=True, cwd=folder)
        shutil.rmtree(folder)

    def job(setting):
        ours, _ = _PARQUET(setting)
        _, peer = _PARQUET(replace(setting, source=plain.but(path=f"DuckDB/{plain.path}")))
        return ours, replace(peer, command=["sh", "-c", f'{unpack} && exec "$@"', "sh", *peer.command])

    return plain.but(path=name, write=write), job


ZIP = _packed(inputs.CSV, "in.zip", "zip -q ../in.zip *", _UNZIP)
ZIP_OF_SMALL_FILES = _packed(inputs.SMALL_FILES, "in.zip", "zip -q ../in.zip *", _UNZIP)
TAR_GZ = _packed(inputs.CSV, "in.tar.gz", "tar -czf ../in.tar.gz *", "tar -xzf ../in.tar.gz")
BZIP2 = _packed(inputs.CSV, "in.csv.bz2", "bzip2 <in.csv >../in.csv.bz2", "bzip2 -d <../in.csv.bz2 >in.csv")
XZ = _packed(inputs.CSV, "in.csv.xz", "xz -2 <in.csv >../in.csv.xz", "xz -d <../in.csv.xz >in.csv")
