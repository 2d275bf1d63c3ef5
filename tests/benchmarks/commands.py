"""Time each command as a whole process: ``python tests/benchmarks/commands.py``.

The first run finds no compiled kernel. The later time is the median of three, and of one for a long command.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL = "model.csv --initial a"
LINES = [
    "--help",
    "solve machine",
    "solve model.csv",
    f"solve {MODEL} --expect jumps(a,b)^2 -T 1 --digits 100",
    "solve tandem-queue --set capacity=99 --set arrival=1 --set first=2 --set second=3 --float",
    "grade model.csv stationary.txt",
    f"simulate {MODEL} -T 100 --paths 100 --seed 1 -o log.csv",
    f"simulate {MODEL} -T 500 --seed 1 --levels 0,1,2 --dt 0.01 --noise 0.02 -o signal.csv",
    f"check {MODEL} log.csv",
    f"study {MODEL} -T 10",
    "fit paths log.csv",
    "fit panel visits.csv",
    "fit counts counts.csv --interval 1",
    "fit signal signal.csv --states 3",
    "compare model.csv",
    "prove N(i,j)=q(i,j)*A(i)",
    "derive model.csv",
    "derive model.csv -o page.html",
    "exercise",
    "exercise --family queue --variants 30 --seed 1 -o {new_directory}",
    "exercise --states 4 --variants 30 --seed 1 -o {new_directory}",
    "verify",
]
FILES = {
    "model.csv": "from,to,rate\na,b,1\nb,a,2\nb,c,1\nc,a,3\n",
    "stationary.txt": "0.6923\n0.2308\n0.0769\n",
    "counts.csv": ",a,b\na,80,20\nb,10,90\n",
    "visits.csv": "id,time,state\n" + "".join(f"{n // 10},{n % 10},{'aaaabbb'[n % 7]}\n" for n in range(1000)),
}


def time_command(arguments, directory, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    new_directory = tempfile.mkdtemp(dir=directory)  # variants overwrite no file
    arguments = [argument.format(new_directory=new_directory) for argument in arguments]
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=directory, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        for name, text in FILES.items():
            Path(directory, name).write_text(text)
        for arguments in (["-c", "import sympy"], *(["-m", "symctmc", *line.split()] for line in LINES)):
            with tempfile.TemporaryDirectory() as cache:
                first = time_command(arguments, directory, cache)
                later = statistics.median(
                    time_command(arguments, directory, cache) for _ in range(3 if first < 15 else 1)
                )
            print(f"{first:6.2f} s, later {later:6.2f} s   {' '.join(arguments)}", flush=True)
