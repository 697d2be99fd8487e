"""What Hermes does with one SKILL.md, in words."""

from hermes.portal.domains.shared.skill_refusals import why_refused
from hermes.portal.readers.skills.by_profile import ProfileSkills, is_project
from hermes.portal.readers.skills.files import SkillFile
from hermes.portal.readers.skills.traits import LISTED_CHARACTERS

_UNLISTED = {
    "system": "it is only for {}",
    "encoding": "it is not saved as UTF-8, so Hermes cannot open it either",
    "name": "its name is not text: put it in quotes",
    "description": "its description is not text: put it in quotes",
    "root": "it is below a folder that the list skips, such as venv or node_modules",
}
_CONDITIONS = {
    "requires_toolsets": "with the toolset {}",
    "requires_tools": "with the tool {}",
    "fallback_for_toolsets": "without the toolset {}",
    "fallback_for_tools": "without the tool {}",
    "environments": "in the environment {}",
    "platforms": "on {}",
}


def explanation(view: ProfileSkills, file: SkillFile) -> str:
    """Why its state is what it is. An active skill needs no reason."""
    state, traits = view.state(file), file.traits
    if state == "disabled":
        by_name = file.card.name in view.disabled
        rest = "it" if by_name else "its folder, so it is not offered. It still opens by name"
        return f"skills.disabled in config.yaml names {rest}."
    if state == "hidden":
        cause = _UNLISTED[view.unlisted(file)].format(", ".join(traits.systems))
        if (fault := view.fault(file)) and fault.refusal == "platforms":
            cause = why_refused(fault)
        elif fault and fault.refusal != "encoding":
            cause += f". It will not open it either: {why_refused(fault)}"
        return f"Hermes does not list it: {cause}."
    if state == "refused":
        return f"Hermes will not open it: {why_refused(view.opening(file))}."
    if is_project(file):
        return "Hermes uses this copy only while it works in that project."
    when = [_CONDITIONS[key].format(", ".join(values)) for key, values in view.conditions(file)]
    return f"Hermes offers it only {' and '.join(when)}." if when else ""


def why_it_loses(view: ProfileSkills, file: SkillFile) -> str:
    """Blank for the copy that Hermes lists."""
    listed = view.copies[file.card.name][0]
    if file.real == listed.real or is_project(file) or view.unlisted(file):
        return ""
    order = (
        "path sorts first" if listed.card.source == file.card.source else "root is searched first"
    )
    return f"Hermes lists the copy in {listed.card.path.parent} instead, whose {order}."


def caveats(file: SkillFile) -> list[str]:
    found = [f"Its frontmatter {file.traits.problem}."] if file.traits.problem else []
    if file.traits.overlong:
        found.append(
            f"Its frontmatter is over {LISTED_CHARACTERS:,} characters long, so Hermes's own list"
            " shows it under its folder's name."
        )
    return found
