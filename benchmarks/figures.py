"""Print every figure in the docs, in about an hour. Arguments go to the race."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
SCRIPTS = ["coverage_cost.py", "modes/run.py", "interfaces.py", "starts.py", "checkpointing.py"]
SCRIPTS += ["edits.py", "compile_growth.py"]

RACE = ["race/race.py", *sys.argv[1:]]
FIELDS = [[*RACE, "--peers", "enzyme", "--workloads", x] for x in sorted(HERE.glob("race/fields*"))]

for script, *arguments in [RACE, *FIELDS, *([name] for name in SCRIPTS)]:
    print("\n#", script, *arguments, flush=True)
    subprocess.run([sys.executable, HERE / script, *arguments], check=True)
