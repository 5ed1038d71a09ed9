"""Stacks for threads that ran between two samples.

A sample by the wall clock stands for a whole period of CPU time. If its thread ran for less, the
rest stands for the process's other brief threads, which were as likely to be found but were not.
"""

import numpy as np

from wattline.analysis.samples import Samples
from wattline.analysis.slices import Slices
from wattline.analysis.stacks import UNSAMPLED_STACK
from wattline.analysis.tasks import Tasks
from wattline.core.arrays import Flags, Ints, grouped, sums

_LEAST_COVER = 0.25  # of the time without samples; a few samples must not speak for much more


def lent_stacks(tasks: Tasks, work: Slices, samples: Samples, stale: Flags) -> Ints:
    """For each piece of `work`; `UNSAMPLED_STACK` unless it has borrowed one."""
    lent = np.full(len(work.thread), UNSAMPLED_STACK)
    if not samples.by_wall.any():
        return lent
    thread, time, count = samples.thread, samples.time, len(tasks.threads)
    found = np.bincount(thread, minlength=count)
    spare_s = samples.period_s - sums(work.thread, work.cpu_s, count)[thread]
    lenders = np.flatnonzero(samples.by_wall & (spare_s > 0))
    borrowers = np.flatnonzero(found[work.thread] == 0)
    if not len(lenders) or not len(borrowers):
        return lent
    spare_s /= found[thread]
    lenders = lenders[np.argsort(time[lenders])]
    borrowers = borrowers[np.argsort(work.start[borrowers])]
    lending, borrowing = tasks.process_of(thread[lenders]), tasks.process_of(work.thread[borrowers])

    # Polling misses brief threads altogether, and keeps a row for each process's.
    unseen = np.array([one.tid is None for one in tasks.threads])[work.thread[borrowers]]
    if unseen.any():
        nearest = np.searchsorted(work.start[borrowers[unseen]], time[lenders]).clip(1) - 1
        lending = np.where(tasks.is_unknown(thread[lenders]), borrowing[unseen][nearest], lending)

    lenders_of, borrowers_of = grouped(lending), grouped(borrowing)
    for process in lenders_of.keys() & borrowers_of.keys():
        takers, givers = borrowers[borrowers_of[process]], lenders[lenders_of[process]]
        needed_s = np.cumsum(work.cpu_s[takers])
        for chosen in (givers[~stale[givers]], givers):
            offered_s = np.cumsum(spare_s[chosen])
            if len(chosen) and offered_s[-1] >= _LEAST_COVER * needed_s[-1]:
                place = (needed_s - work.cpu_s[takers] / 2) / needed_s[-1] * offered_s[-1]
                lent[takers] = samples.stack[chosen[np.searchsorted(offered_s[:-1], place)]]
                break
    return lent
