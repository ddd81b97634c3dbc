"""Rewrite the catalogue in docs/checks.md from the checks' docstrings: python scripts/checks_manual.py"""

from pathlib import Path

from inspector.checks.registry import CHECKS, GROUPS

PAGE = Path(__file__).parents[1] / "docs/checks.md"
MARK = "<!-- The rest is generated from the checks' docstrings: python scripts/checks_manual.py -->"


def manual():
    """Return the page's introduction, followed by the catalogue of the current checks."""
    introduction = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    parts = [
        introduction + MARK,
        "\n## Catalogue\n",
        "| Id | Finds | Severity, at most | Repair |",
        "|---|---|---|---|",
    ]
    parts += [
        f"| [{c.id}](#{c.id}) | {c.title} | {c.severity} | {'yes' if c.repair else 'no'} |" for c in CHECKS.values()
    ]
    for heading, checks in GROUPS.items():
        parts += [f"\n## {heading}", *map(entry, checks)]
    return "\n".join(parts) + "\n"


def entry(check):
    sections = {"How it is found": check.method, "What to do": check.remedy, "Repair": check.repair}
    bullets = "\n".join(f"- **{heading}.** {text}" for heading, text in sections.items() if text)
    return f"\n### {check.id}\n\n{check.title}. {check.harm}\n\n{bullets}"


if __name__ == "__main__":
    PAGE.write_text(manual(), encoding="utf-8")
