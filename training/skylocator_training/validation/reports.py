"""A report's two files."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

Summaries = Mapping[str, Mapping[str, float]]


def write_report(directory: Path, sections: Sequence[str], summary: Mapping[str, Summaries]) -> str:
    text = "\n\n".join(sections) + "\n"
    (directory / "report.md").write_text(text)
    (directory / "summary.json").write_text(json.dumps(summary, indent=1))
    return text


def table(heading: str, rows: Summaries) -> str:
    columns = list(next(iter(rows.values())))
    lines = [[heading, *columns], ["---"] * (len(columns) + 1)]
    for name, row in rows.items():
        lines.append([name, *(f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}" for value in row.values())])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
