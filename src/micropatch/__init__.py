"""A governed repair gate for JSON that language models write.

The public API is the names here, and `ToolGate` in each of the modules `fastmcp`, `langchain` and
`pydantic_ai`. The other modules below this one are private.
"""

from .router.loop import Loop
from .router.model_repair.dialogue import Round
from .schemas.errors import ContractTypeError, FormatError, MicropatchError, ModelUnavailable
from .schemas.issue import Issue
from .schemas.model import Model, ModelReply, ModelRequest, Price, Target
from .schemas.outcome import Event, EventSink, FailedClosed, Outcome
from .schemas.references import Matches, Resolver
from .streams.library.gate import Gate
from .streams.library.tools import Tools
from .streams.models import open_model
from .streams.models.scripted import ScriptedModel

__all__ = [
    "ContractTypeError",
    "Event",
    "EventSink",
    "FailedClosed",
    "FormatError",
    "Gate",
    "Issue",
    "Loop",
    "Matches",
    "MicropatchError",
    "Model",
    "ModelReply",
    "ModelRequest",
    "ModelUnavailable",
    "Outcome",
    "Price",
    "Resolver",
    "Round",
    "ScriptedModel",
    "Target",
    "Tools",
    "open_model",
]
