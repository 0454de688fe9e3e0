"""Making sure that a worker may open all the connections that it will need."""

import contextlib
import resource

from ....schemas.errors import MicropatchError

SPARE = 100
"""For the groups, the HTTP server, files, and connections that are closing."""
AMPLE = 65_536
"""Asked for where it is allowed, so that a running worker can be given more partitions."""


def reserve(partitions: int, brokers: int, calls: int) -> None:
    """Raise this process's limit on open files, or raise MicropatchError.

    `partitions` is all of its stages': a worker is given them all when it is the only one.
    """
    # A partition is read from one broker, written to up to five, and has two coordinators.
    needed = partitions * (1 + min(brokers, 5) + min(brokers, 2)) + calls + SPARE
    limit, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return
    ample = max(AMPLE, 2 * needed)
    for wanted in (ample, ceiling, needed):
        if limit < wanted <= ample:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, ceiling))
                limit = wanted
    if limit < needed:
        raise MicropatchError(
            f"the {partitions} partitions of this worker's stages need about {needed} open files, "
            f"and it may have only {limit}; raise the hard limit (ulimit -Hn, systemd's "
            "LimitNOFILE or Docker's --ulimit nofile), or give it fewer --stages"
        )
