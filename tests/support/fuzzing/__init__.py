"""A target for each parser, which uses a changed input as a user would.

tests/test_fuzz.py runs them briefly with Hypothesis, and benchmarks/fuzz.py for long with atheris.
"""

from support.fuzzing import devices, programs, stored, written_by_users
from support.fuzzing.target import TARGETS

__all__ = ["TARGETS", "devices", "programs", "stored", "written_by_users"]
