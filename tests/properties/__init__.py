"""Properties, on generated input. A run is short and seeded. With `EXAMPLES=50` it is 50 times as long, and random."""

import os
from tempfile import TemporaryDirectory

from hypothesis import HealthCheck, Phase, configuration, settings

TIMES = int(os.environ.get("EXAMPLES", 0))

# Even with no database, Hypothesis would keep its caches in the working directory.
_HOME = TemporaryDirectory()
configuration.set_hypothesis_home_dir(_HOME.name)


def examples(count, shrink=True, **more):
    """Shrinking takes minutes where each example needs a proxy."""
    return settings(
        max_examples=count * (TIMES or 1),
        derandomize=not TIMES,
        database=None,
        report_multiple_bugs=False,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        **more,
    )
