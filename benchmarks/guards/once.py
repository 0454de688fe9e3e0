"""A recording that a live model fills, so that a run can stop and go on."""

from dataclasses import replace
from pathlib import Path

from micropatch import ModelUnavailable, open_model
from micropatch.streams.models.recording import Recorder, Replay


class Once:
    """Asks for log-probabilities every time, so that one reply serves every condition."""

    price = None

    def __init__(self, replies, live, url=None):
        self._live = live and Recorder(open_model(live, base_url=url), replies)
        self._replies = replies
        self._replay = Replay(replies) if not live or replies.stat().st_size else None
        self.name = live or self._replay.name
        self.logprobs = True

    async def complete(self, request):
        reply = await self._recorded(replace(request, logprobs=True))
        return reply if self.logprobs else replace(reply, logprobs=None)

    async def _recorded(self, request):
        # Only today's wording counts here, so that the figures are those of today's prompts.
        if self._replay and (reply := self._replay.look_up(request)):
            return reply
        if not self._live:
            raise ModelUnavailable(f"{self.name} has no recorded reply to this request")
        reply = await self._live.complete(request)
        self._replay = Replay(self._replies)
        return reply


def add_model_options(parser):
    parser.add_argument("replies", type=Path, help="a recording of the patch model")
    parser.add_argument("--model", help="a live patch model, such as openai:NAME")
    parser.add_argument("--url", help="its address")
    parser.add_argument("--second", type=Path, help="a recording of the second model")
    parser.add_argument("--second-model", help="a live second model")
    parser.add_argument("--second-url", help="its address")


def models_of(given):
    second = given.second and Once(given.second, given.second_model, given.second_url)
    return {"patch_model": Once(given.replies, given.model, given.url), "second_model": second}
