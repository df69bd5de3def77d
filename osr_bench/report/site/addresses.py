"""List the operating points that the site offers, and name its views as `site.js` reads them.

A view's address is the fragment of the URL that selects the view.
"""

from osr_bench.evaluation.definitions import METRICS
from osr_bench.evaluation.operating import NATIVE, USUAL_RATE, OperatingPoint

RATES = (0.8, 0.9, USUAL_RATE, 0.98, 0.99)
POINTS = (NATIVE, *(OperatingPoint("calibrated", rate) for rate in RATES))


def points_of(metric: str) -> tuple[OperatingPoint, ...]:
    """Return the operating points that make a difference to a metric."""
    return POINTS if METRICS[metric].needs_decision else (NATIVE,)


def of_point(point: OperatingPoint) -> str:
    """Return the address of a view of a run's page."""
    if point == NATIVE:
        return "decision=native"
    return f"decision={point.decision}&accept={point.accept}"


def of_ranking(metric: str, point: OperatingPoint) -> str:
    """Return the address of a view of a table's page."""
    if METRICS[metric].needs_decision:
        return f"metric={metric}&{of_point(point)}"
    return f"metric={metric}"
