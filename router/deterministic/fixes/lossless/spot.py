"""A value that the search looks at."""

from dataclasses import dataclass

from .....schemas.json.pointer import child
from .....schemas.json.values import Json
from .....schemas.shape.outline.place import Place
from ..fix import Fix
from ..site import Site


@dataclass(slots=True)
class Spot:
    """`after` is the last fix that it took to get this value here, and `made` names those of them
    that were made at this very path. `key` is its own in its object, and None in a list.
    """

    site: Site
    value: Json
    place: Place
    path: str = ""
    key: str | None = ""
    after: Fix | None = None
    made: tuple[str, ...] = ()

    @property
    def is_rejected(self) -> bool:
        """An issue on a scalar settles it, since a pydantic model can refuse more than it shows."""
        untouched = self.after is None and not isinstance(self.value, (dict, list))
        return (untouched and self.path in self.site.targets) or not self.place.accepts(self.value)

    def member(self, key: str | int, container: Json, after: Fix | None) -> "Spot":
        place, name = self.place.member(str(key), container), key if isinstance(key, str) else None
        return Spot(self.site, container[key], place, child(self.path, key), name, after)
