"""What a producer's `finish_reason` says about the end of the text."""

_CUT_OFF = frozenset(
    {
        # A limit.
        "length",
        "max_tokens",
        "max_output_tokens",
        "max_completion_tokens",
        "model_length",
        "model_context_window_exceeded",
        "token_limit",
        "time_limit",
        "limit",
        "error_limit",
        # A filter.
        "blocklist",
        "content_filter",
        "content_filtered",
        "error_toxic",
        "guardrail_intervened",
        "prohibited_content",
        "recitation",
        "refusal",
        "safety",
        "spii",
        # An interruption.
        "abort",
        "cancelled",
        "error",
        "incomplete",
        "insufficient_system_resource",
        "pause_turn",
        "timeout",
    }
)

# `stop_sequence` is in neither set: the caller's marker may have come up inside the document.
_BY_ITSELF = frozenset(
    {
        "complete",
        "completed",
        "end_turn",
        "eos",
        "eos_token",
        "function_call",
        "stop",
        "tool_call",
        "tool_calls",
        "tool_use",
    }
)


def is_cut_off(finish_reason: str | None) -> bool:
    """Whether the producer says that a limit, a filter or an error ended the reply."""
    return _name(finish_reason) in _CUT_OFF


def stopped_by_itself(finish_reason: str | None) -> bool:
    """Whether the producer says that the model chose to stop. An unknown name says nothing."""
    return _name(finish_reason) in _BY_ITSELF


def _name(finish_reason: str | None) -> str:
    # An SDK's enum prints as `FinishReason.MAX_TOKENS`.
    return (finish_reason or "").rpartition(".")[2].strip().lower().replace("-", "_")
