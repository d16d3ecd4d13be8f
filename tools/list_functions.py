"""Writes docs/functions.md from the table of calls that the tests check."""

import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]
TABLE = runpy.run_path(str(ROOT / "tests/library/calls.py"))

INTRODUCTION = """\
# Library functions

Numba supports {total} functions of NumPy, `math`, `cmath` and `random` that take floats and give
floats. {done} of them ({share:.0%}) are differentiated, in reverse and forward mode, and the rest
raise `UnsupportedError`. A call whose arguments carry no derivative always works.

`python tools/list_functions.py` writes this page from `tests/library/calls.py`, whose calls are
checked against `njit` and its finite differences.

## Conventions

| Case | Derivative |
| --- | --- |
| A tie in `max`, `min`, `sort`, `unique` or `clip` | Goes to the first operand or element. |
| `interp` at a knot | The slope to its right. |
| `round`, `floor`, `sign`, `spacing` | Zero. |
| A complex function on its branch cut | That of the side which the value is on. |
| A random draw | That of the drawn number, with the stream held fixed. It is drawn once. |
| `np.random.gamma` | For the scale only. An active shape is refused. |
| `median` of an array that holds NaN | `UnsupportedError` when it runs. Use `nanmedian`. |
| `ascontiguousarray` of a contiguous part of a strided argument | \
`UnsupportedError` when it runs. Use `.copy()`. |
| `as_strided` | For contiguous arrays, and views that stay on their elements. |
"""


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(set(names), key=str.lower))


def _table(heading: str, sections: dict[str, list[str]]) -> list[str]:
    lines = [f"| {heading} | Functions | Other calls |", "| --- | --- | --- |"]
    for title, rows in sections.items():
        functions = [name for name in map(TABLE["subject"], rows) if name]
        others = [row.split("; ")[0] for row in rows if not TABLE["subject"](row)]
        lines.append(f"| {title} | {_listed(functions)} | {_listed(others)} |")
    return lines


def page() -> str:
    done, refused = (TABLE["subjects"](TABLE[name]) for name in ("DIFFERENTIATED", "REFUSED"))
    counts = {"done": len(done - refused), "total": len(done | refused)}
    constant = TABLE["NO_DERIVATIVE"].items()
    lines = [
        INTRODUCTION.format(**counts, share=counts["done"] / counts["total"]),
        "## Differentiated\n",
        *_table("Kind", TABLE["DIFFERENTIATED"]),
        "\n## Refused\n",
        *_table("Reason", TABLE["REFUSED"]),
        "\n## No derivative needed\n",
        "These take no floats, or give only integers and booleans.\n",
        "| Module | Functions |\n| --- | --- |",
        *(f"| `{module}` | {_listed(names.split())} |" for module, names in constant),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    (ROOT / "docs/functions.md").write_text(page())
