import subprocess
from pathlib import Path

from harness.servers import command


def test_imports_run_down_the_layers():
    result = subprocess.run(
        [command("lint-imports"), "--no-cache"], cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout
