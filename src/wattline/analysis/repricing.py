"""Analyses a recording anew, with another power model or with none."""

import os

from wattline.analysis.attribution import attribute
from wattline.core.errors import WattlineError
from wattline.core.files import Path
from wattline.core.profile import Profile
from wattline.core.recording import Recording
from wattline.models.power_model import load_model


def with_model(given: Profile | Path, model: Path) -> Profile:
    """The file is not changed, nor is a profile that is given."""
    name = os.fspath(model)
    fact = None if name == "none" else load_model(name).as_fact(name, required=True)
    if isinstance(given, Profile):
        nodes = enumerate(given.recording.nodes)
        chunks = (chunk for number, node in nodes for chunk in node.chunks(number))
        recording = Recording(chunks, given.recording.name)
    else:
        recording = Recording.open(given)
    ran = [node for node in recording.nodes if not {"log_alone", "prediction"} & node.facts.keys()]
    if fact and not ran:
        raise WattlineError(f"{recording.name} holds no recorded run for a power model to price")
    for node in ran:
        node.facts["power_model"] = fact
    return attribute(recording)
