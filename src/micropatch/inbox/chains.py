"""Which failures are over: taken up, dismissed, or of an input that has been accepted."""

from collections.abc import Container, Iterator

from ..schemas.outcome import Outcome

_PREFIX, _BYTES = "sha256:", 32


class Chains:
    """Give it the outcomes in any order. `taken` has the fingerprints that something names."""

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self._parents: dict[str, str] = {}
        self._accepted = bytearray()  # packed, since nearly all outcomes are of this kind

    def add(self, key: str, outcome: Outcome) -> None:
        """`key` is the fingerprint of its input."""
        if link := outcome.input.resubmission:
            self._parents[key] = link.of
            self.taken.add(link.of)
        if outcome.accepted:
            self._accepted += bytes.fromhex(key.removeprefix(_PREFIX))

    def over(self, failures: Container[str]) -> set[str]:
        """The fingerprints that must not be resubmitted, of these failures and their forebears."""
        parents = self._parents
        # The very same input may have been put through `repair` again, which ends its whole chain.
        settled = {
            self.first(key)
            for key in self._accepted_keys()
            if key in failures or key in parents or key in self.taken
        }
        return self.taken | settled | {key for key in parents if self.first(key) in settled}

    def _accepted_keys(self) -> Iterator[str]:
        for at in range(0, len(self._accepted), _BYTES):
            yield _PREFIX + self._accepted[at : at + _BYTES].hex()

    def first(self, key: str) -> str:
        """The earliest known submission of the chain that `key` is in."""
        while key in self._parents:  # a fingerprint covers its parent's, so there is no cycle
            key = self._parents[key]
        return key
