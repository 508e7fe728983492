import pytest

from cytokit._vocabulary.columns import controls_first


@pytest.mark.parametrize(
    "ordered",
    [
        ["healthy", "NR", "R"],
        ["CMV-", "CMV+"],
        ["Non-responder", "Complete response"],
        ["Medium", "IL-2", "LPS"],
        *([name, "LPS"] for name in ("Unstim", "un-stimulated", "NoStim", "US")),
    ],
)
def test_controls_come_before_groups_that_lack_something_and_those_before_the_rest(ordered):
    assert controls_first(ordered[::-1]) == ordered
