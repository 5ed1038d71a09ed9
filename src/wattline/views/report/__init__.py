"""One offline HTML page to explore a recording. docs/report.md describes it."""

from typing import Any

from wattline.analysis.attribution import profile_of
from wattline.analysis.predicted import PredictedProfile
from wattline.core.errors import WattlineError
from wattline.core.files import Path, check_outputs
from wattline.core.profile import Profile, file_of
from wattline.core.units import duration, quantity
from wattline.views.report.code import Code
from wattline.views.report.job import job_sections
from wattline.views.report.page import Section, write_page
from wattline.views.report.runs import run_data, run_sections


def report(
    profile_or_path: Profile | Path,
    output: Path,
    *,
    baseline: Profile | Path | None = None,
    source: bool = True,
) -> None:
    """Writes a page about a run, beside a `baseline` if there is one.

    With `source=False` the page holds none of the program's text.
    """
    given = [profile_or_path] if baseline is None else [baseline, profile_or_path]
    check_outputs([output], map(file_of, given))
    profiles = list(map(profile_of, given))
    if predicted := [one for one in profiles if isinstance(one, PredictedProfile)]:
        from wattline.predictors.ranking import Ranking
        from wattline.views.report.predictions import ranking_report

        if len(predicted) < len(profiles):
            raise WattlineError("a prediction is not compared with a run; `validate` does that")
        return ranking_report(Ranking(predicted), output, source)
    if baseline is not None:
        from wattline.experiment.figures import with_one_idle

        profiles = with_one_idle(profiles)
    codes: list[Code] = []
    runs: list[dict[str, Any]] = []
    for profile in profiles:
        with profile.recording.checked():
            codes.append(Code(profile.nodes))
            runs.append(run_data(profile, codes[-1], source=source))
    sections = run_sections(runs, "summary", "timeline") + job_sections(profiles)
    if baseline is not None:
        from wattline.views.report.comparison import comparison

        compared = comparison(profiles, codes)
        sections.insert(0, Section("comparison", "Comparison", compared))
        sections.append(Section("difference", "Difference", compared))
    sections += run_sections(runs, "flame", "tables", "source")
    title = " against ".join(run["title"] for run in runs)
    write_page(output, title, sections, runs, " ".join(map(_in_brief, profiles)))
    return None


def _in_brief(profile: Profile) -> str:
    energy = quantity(profile.energy_j, "J")
    return f"{energy}, {profile.origin}, in {duration(profile.duration_s)}."
