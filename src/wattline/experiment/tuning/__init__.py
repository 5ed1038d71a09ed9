"""Searches parameters and compiler flags for the least energy. docs/tune.md describes it."""

from wattline.experiment.tuning.api import tune
from wattline.experiment.tuning.config import read_config
from wattline.experiment.tuning.driver import Build, tune_flags
from wattline.experiment.tuning.result import Setting, Tuning

__all__ = ["Build", "Setting", "Tuning", "read_config", "tune", "tune_flags"]
