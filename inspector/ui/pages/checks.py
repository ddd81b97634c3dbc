"""What is wrong, where, and what would repairing it change?"""

import streamlit as st

from inspector.checks.findings import Report, Severity
from inspector.checks.registry import CHECKS
from inspector.ui import kit
from inspector.ui.parts.finding_cards import applied_repairs, finding_card, note

SEVERITIES = (
    "An **error** is provable from the data. A **warning** is inferred, or may be intended. "
    "A **note** is true of many healthy datasets."
)


def main() -> None:
    data = kit.current()
    with kit.title_row("Checks"):
        kit.report_button(data)
    report = kit.report(data)
    st.markdown(answer(data, report), help=SEVERITIES)
    applied_repairs(data)
    for finding in report.findings:
        if finding.severity != Severity.INFO:
            finding_card(data, finding)
    if notes := [finding for finding in report.findings if finding.severity == Severity.INFO]:
        with st.container(gap="xsmall"):
            st.markdown("**Notes**", help="True of many healthy datasets, and still worth knowing before you train.")
            for finding in notes:
                note(data, finding)
    coverage(report)
    kit.snippet(data, "print(inspector.check(ds))", ["check"])


def answer(data: kit.Data, report: Report) -> str:
    found, _, rest = report.verdict.partition(". ")
    where = f"the selected episodes of {kit.md(data.name)}" if data.view.selection else kit.md(data.name)
    color = "red" if not report.ok else "orange" if report.count(Severity.WARNING) else "green"
    return f":{color}[**{found}**] in {where}. {rest}"


def coverage(report: Report) -> None:
    passed, skipped = st.columns(2)
    with passed, kit.card(f"Passed ({len(report.passed)})", "What the checks established. Hover for each one's rule."):
        with st.container(gap="xxsmall"):
            for check in (CHECKS[name] for name in report.passed):
                explanation = f"`{check.id}`: {kit.message(check.method)}"
                st.markdown(f":green[:material/check:] {check.passed.removesuffix('.')}", help=explanation)
        if not report.passed:
            st.caption("None.")
    explanation = "These could not run, so their defects may still be there."
    with skipped, kit.card(f"Not checked ({len(report.skipped)})", explanation):
        for reason, names in report.skipped_by_reason.items():
            questions = "".join(f"{CHECKS[name].passed.removesuffix('.')}?  \n" for name in names)
            ids = ", ".join(f"`{name}`" for name in names)
            st.markdown(f"{questions}:gray[:small[{kit.message(reason)}]]", help=f"Not run: {ids}")
        if not report.skipped:
            st.caption("Every check ran.")


main()
