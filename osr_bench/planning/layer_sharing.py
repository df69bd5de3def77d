"""Order the jobs that read one network's inner layers, so that a single pass serves them."""

from collections import defaultdict
from collections.abc import Sequence

from osr_bench.planning.job import Job


def arrange(jobs: Sequence[Job]) -> list[Job]:
    """Return the jobs, with those that need only moments last among their network's readers.

    The earlier readers are marked to leave the moments in the cache. A job that reads no inner
    layer keeps its place.
    """
    places_by_network = defaultdict[str, list[int]](list)
    for place, job in enumerate(jobs):
        if "layers" in job.needs or "moments" in job.needs:
            places_by_network[job.network_key].append(place)
    arranged = list(jobs)
    for places in places_by_network.values():
        readers = [jobs[place] for place in places]
        *earlier, last = sorted(readers, key=lambda job: "moments" in job.needs)
        if "moments" in last.needs:
            earlier = [job.model_copy(update={"leaves_moments": True}) for job in earlier]
            for place, job in zip(places, [*earlier, last], strict=True):
                arranged[place] = job
    return arranged
