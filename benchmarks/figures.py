"""Print every figure in the docs, in about 40 minutes. Arguments go to the race."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
SCRIPTS = ["coverage_cost.py", "modes/run.py", "interfaces.py", "starts.py", "checkpointing.py"]

for script, *arguments in [["race/race.py", *sys.argv[1:]], *([name] for name in SCRIPTS)]:
    print(f"\n# {script}\n", flush=True)
    subprocess.run([sys.executable, HERE / script, *arguments], check=True)
