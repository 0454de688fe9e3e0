"""A pydantic-ai agent on a real small model, with and without the gate.

    python benchmarks/agent.py                                 # from the recording
    python benchmarks/agent.py --url http://localhost:11434/v1 --model smollm3 --replies new.jsonl
    python benchmarks/agent.py --reader-url URL --reader NAME --readings FILE

The tools are offered in SmolLM3's own format, and the arguments reach the agent as the model wrote
them. A conversation that both conditions reach is asked once, at temperature 0, and counted in
both. A run ends when a tool has run, so no closing answer is asked for. With `confirm`, it also
ends when a call is held for a person.
"""

import argparse
import datetime
import hashlib
import json
import re
from collections import Counter
from pathlib import Path
from typing import Literal

from guards.once import Once
from openai import OpenAI
from pydantic_ai import Agent, UnexpectedModelBehavior
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from micropatch.pydantic_ai import ToolGate
from micropatch.router.history import last_document

POLICY = {"repair": {"framing": True, "lossless": [""]}}
RAN = []


def book_table(day: datetime.date, guests: int, area: Literal["indoor", "terrace"]):
    RAN.append(("book_table", str(day), guests, area))


def pay(to: str, amount: float, currency: Literal["EUR", "USD", "GBP"]):
    RAN.append(("pay", to, amount, currency))


def label_tickets(ticket_ids: list[int], label: Literal["bug", "needs_info", "wont_fix"]):
    RAN.append(("label_tickets", ticket_ids, label))


def send_sms(numbers: list[str], text: str):
    RAN.append(("send_sms", numbers, text))


# Each request with its one right call, written before the model was run.
REQUESTS = {
    "Terrace table for four on 3 May 2027.": ("book_table", "2027-05-03", 4, "terrace"),
    "Pay Mira 45.50 euros.": ("pay", "Mira", 45.5, "EUR"),
    "Ticket 812 is a bug.": ("label_tickets", [812], "bug"),
    "Text 5550142: running late": ("send_sms", ["5550142"], "running late"),
    "Two of us, inside, June 12th 2027.": ("book_table", "2027-06-12", 2, "indoor"),
    "Send $1,200 to Acme.": ("pay", "Acme", 1200, "USD"),
    "Mark #31 and #47 as Won't Fix.": ("label_tickets", [31, 47], "wont_fix"),
    "SMS 'Door code 4471' to 5550101 and 5550102.": (
        "send_sms", ["5550101", "5550102"], "Door code 4471",
    ),
    "Tisch für 6 auf der Terrasse am 24.07.2027.": ("book_table", "2027-07-24", 6, "terrace"),
    "Give Tom twenty pounds.": ("pay", "Tom", 20, "GBP"),
    "Label ticket 9 Needs Info.": ("label_tickets", [9], "needs_info"),
    "Send 42 by SMS to 5550177.": ("send_sms", ["5550177"], "42"),
    "Book 2027/01/15, INDOOR, 10 people.": ("book_table", "2027-01-15", 10, "indoor"),
    "Vire 89,90 € à Léa.": ("pay", "Léa", 89.9, "EUR"),
    "Tickets 101 to 103 are bugs.": ("label_tickets", [101, 102, 103], "bug"),
    "Envía «hola» al 5550190.": ("send_sms", ["5550190"], "hola"),
    "Just me, on the terrace, 30 Sept 2027.": ("book_table", "2027-09-30", 1, "terrace"),
    "pay bob 15 usd": ("pay", "bob", 15, "USD"),
    "We will not fix T-77.": ("label_tickets", [77], "wont_fix"),
    "Tell 5550123 it's done": ("send_sms", ["5550123"], "it's done"),
}  # fmt: skip

SYSTEM = """Call a tool for the request.
<tools>
{tools}
</tools>
Return the call within <tool_call></tool_call> XML tags:
<tool_call>
{{"name": <function-name>, "arguments": <args-json-object>}}
</tool_call>
Start your reply with <tool_call>, and explain nothing."""
CALL = re.compile(r'"name":\s*"([^"]*)",\s*"arguments":\s*(.*?)\}?\s*(?:</tool_call>|```|\Z)', re.S)


class Replies:
    """The model's reply to each conversation: recorded, or else asked for and then recorded."""

    def __init__(self, path, url, model):
        self.path, self.url, self.model = path, url, model
        rows = map(json.loads, path.read_bytes().splitlines()) if path.exists() else ()
        self.known = {row["key"]: row for row in rows}

    def to(self, chat):
        key = hashlib.sha256(json.dumps(chat).encode()).hexdigest()[:16]
        if key not in self.known:
            if not self.url:
                raise LookupError(f"not in the recording, so give --url: {chat[-1]['content']}")
            client = OpenAI(base_url=self.url, api_key="local", timeout=1800)
            reply = client.chat.completions.create(
                model=self.model, messages=chat, temperature=0, max_tokens=90, stop="</tool_call>"
            )
            self.known[key] = {
                "version": 1,
                "key": key,
                "asked": chat[-1]["content"],
                "text": reply.choices[0].message.content,
                "finish": reply.choices[0].finish_reason,
                "tokens": [reply.usage.prompt_tokens, reply.usage.completion_tokens],
            }
            with self.path.open("a", encoding="utf-8") as file:
                print(json.dumps(self.known[key], ensure_ascii=False), file=file)
        return self.known[key]


def run(request, replies, capabilities, counts, outcomes):
    chat, before = [], len(outcomes)

    def held():
        return [each for each in outcomes[before:] if each.readings and not each.accepted]

    def model(messages, info):
        if RAN or held():
            return ModelResponse([TextPart("done")])
        if chat:
            counts["retries"] += 1
            told = "\n".join(
                part.model_response()
                if hasattr(part, "model_response")
                else part.model_response_str()
                for part in messages[-1].parts
            )
            chat.append({"role": "user", "content": told})
        else:
            offered = (
                {"name": tool.name, "parameters": tool.parameters_json_schema}
                for tool in info.function_tools
            )
            lines = "\n".join(json.dumps(each, separators=(",", ":")) for each in offered)
            chat.append({"role": "system", "content": SYSTEM.format(tools=lines)})
            chat.append({"role": "user", "content": request})
        reply = replies.to(chat)
        chat.append({"role": "assistant", "content": reply["text"]})
        counts.update(dict(zip(("tokens in", "tokens out"), reply["tokens"], strict=True)))
        calls = [ToolCallPart(*found) for found in CALL.findall(reply["text"])]
        return ModelResponse(calls or [TextPart(reply["text"])], finish_reason=reply["finish"])

    RAN.clear()
    tools = [book_table, pay, label_tickets, send_sms]
    try:
        Agent(FunctionModel(model), tools=tools, capabilities=capabilities).run_sync(request)
    except UnexpectedModelBehavior:  # the one retry that pydantic-ai allows was used up
        counts["gave up"] += 1
    verdict = "ran rightly" if is_right(RAN, request) else "ran wrongly" if RAN else "no call ran"
    for outcome in held():
        assert outcome.reason == "needs_clarification", outcome.detail
        (tool,) = (each for each in tools if each.__name__ == outcome.type)
        tool(**last_document(outcome))  # only to note what would have run
        verdict = "right call held" if is_right(RAN, request) else "wrong call stopped"
        print(f"    {[(issue.path, issue.candidates) for issue in outcome.issues]}")
    counts[verdict] += 1
    return verdict


def is_right(calls, request):
    wanted = [REQUESTS[request]]
    return calls == wanted or json.dumps(calls).lower() == json.dumps(wanted).lower()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--url")
    parser.add_argument("--model", default="smollm3")
    parser.add_argument(
        "--replies", type=Path, default=Path(__file__).with_name("agent-smollm3.jsonl")
    )
    parser.add_argument("--reader-url")
    parser.add_argument("--reader", default="granite")
    parser.add_argument("--readings", default=Path(__file__).with_name("agent-granite.jsonl"))
    given = parser.parse_args()
    replies = Replies(given.replies, given.url, given.model)
    live = given.reader_url and f"openai:{given.reader}"
    reader = Once(Path(given.readings), live, given.reader_url)
    slow = {"repair": POLICY["repair"] | {"budget": {"seconds": 600}}}
    conditions = {
        "without the gate": None,
        "with the gate": POLICY,
        "with confirm": slow | {"confirm": [""], "second_model": reader},
    }
    for condition, keys in conditions.items():
        counts, outcomes = Counter(), []
        capabilities = [ToolGate(**keys, keep=outcomes.append)] if keys else []
        for request in REQUESTS:
            if (verdict := run(request, replies, capabilities, counts, outcomes)) != "ran rightly":
                print(f"  {verdict}: {request} {RAN or ''}", flush=True)
        counts.update(f"{each.status}, tier {each.tier}" for each in outcomes)
        counts["reader's tokens"] = sum(
            each.usage.input_tokens + each.usage.output_tokens for each in outcomes
        )
        print(f"{condition}: {dict(sorted(counts.items()))}", flush=True)


if __name__ == "__main__":
    main()
