"""Every case, with every installed library that can run it."""

import pytest
from cases import GROUPS
from contenders import INSTALLED, can_run
from isolation import PATIENCE, measure
from results import OURS
from violation import assess
from workload import TOL, prepare

QUICK_LIMIT = 0.5
ENTRIES = [
    pytest.param(group, case, library, id=f"{group}-{case.name}-{library}")
    for group, cases in GROUPS.items()
    for case in cases
    for library in INSTALLED
    if can_run(library, case)
]


@pytest.mark.parametrize(("group", "case", "library"), ENTRIES)
def test_case(group, case, library, record, full, folder, pytestconfig):
    work = prepare(case, full, folder)
    peer_limit = pytestconfig.getoption("time_limit") or (case.limit if full else QUICK_LIMIT)
    limit = PATIENCE if library == OURS else peer_limit
    try:
        measured = measure(library, work, limit, duration=0.5 if full else 0.01)
    except ChildProcessError as error:
        if library == OURS:
            raise
        pytest.xfail(str(error))

    data = f"{case.data if full else 'stand-in'}, {work.X.shape[0]:,} × {work.X.shape[1]:,}"
    entry = {"group": group, "case": case.name, "data": data, "library": library}
    if measured is None:
        record([limit], stopped=True, **entry)
        assert library != OURS
        return
    quality = assess(work, measured.answer)
    record(measured.seconds, megabytes=measured.megabytes, **entry, **quality)
    assert library != OURS or quality["violation"] <= TOL
