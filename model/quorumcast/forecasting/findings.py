"""What was set aside in a history, as notices that name its times."""

from collections.abc import Sequence

from quorumcast.basics.notices import Notice
from quorumcast.committee.cleaning.findings import Finding
from quorumcast.data.series import Series

MOST_NAMED = 3  # stretches of rows, the newest first


def worded_findings(found: Sequence[Finding], series: Series) -> list[Notice]:
    """The notices that tell a user of one series' findings."""

    def when(finding: Finding) -> str:
        rows = dict.fromkeys((finding.first, finding.last))
        return " to ".join(str(at(row)) for row in rows)

    def at(row: int) -> str:
        times = series.times(series.length + row, 1)
        return str(times[0]) if times else f"row {series.length + row + 1}"

    notices, aside = [], [each for each in reversed(found) if each.code == "set_aside"]
    if aside:
        named = ", ".join(map(when, aside[:MOST_NAMED]))
        more = f" and {len(aside) - MOST_NAMED} earlier" * (len(aside) > MOST_NAMED)
        notices.append(
            Notice(
                "set_aside", f"taken as one-offs or passing shocks, and set aside: {named}{more}"
            )
        )
    for each in found:
        if each.code == "launch":
            notices.append(
                Notice(
                    each.code, f"the zeros up to {at(each.last)} were set aside, as before a launch"
                )
            )
        elif each.code == "level_shift":
            notices.append(
                Notice(
                    each.code,
                    f"the level moved for good at {at(each.first)}, and the forecast follows it",
                )
            )
        elif each.code == "ended":
            notices.append(
                Notice(
                    each.code,
                    f"the series has been zero since {at(each.first)}, and is likely to stay so",
                )
            )
    return notices
