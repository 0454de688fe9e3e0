"""Text with no reading or with two: each refusal has its code, its pointer and its position."""

import pytest

from micropatch.router.deterministic.framing import frame
from micropatch.schemas.issue import Issue
from micropatch.schemas.json_schema.index import SchemaIndex
from micropatch.schemas.submission import MAX_BYTES, MAX_DEPTH, is_cut_off

DOC = '{"a":1}'


def refusal(text, root="object", finish_reason=None):
    issue = frame(text, SchemaIndex({"type": root} if root else {}), finish_reason)
    assert isinstance(issue, Issue), issue
    return issue


OBJECTS = {
    "cut_off": [
        f'{{"outer": {DOC}, "b": "x',
        f'{{"outer": {DOC}, "b": tru',
        f"[{DOC}, ",
        f"{DOC}\n{{",
        f'{DOC}\n{{"a": 2, "b',
        f"<think>{DOC}",
        f"{DOC}<think>no, wait",
        f"<think>I end with </think> after {DOC}, and",
        '{"note": "x\n</think>\n{\'a\': 1}',
        '{"a": 1 /* the',
    ],
    "several_documents": [
        f'{DOC}{{"a":2}}',
        f'{DOC} {{"a":true}}',
        f'{DOC} {{"a":1.0}}',
        f'For example {{"x": 0}}. Answer:\n```json\n{DOC}\n```',
        f"{DOC}\n[1, 2]",
        f'{DOC}\n{{"a":1',
    ],
    "fragment": [
        f'"outer": {DOC}, "b": 2}}',
        f'"outer": {DOC}',
        f'{DOC}, "b": 2',
        f'{DOC}\n"b": 2',
        f"{DOC},",
        f"{DOC}, {DOC}",
        f"7, {DOC}",
        '{"a": "use "}" he',
        f"<think>x</think>{DOC}</think>I cannot.",
        f'{DOC}\nI used no </think> tag, unlike {{"a":2}}.',
    ],
    "syntax": [
        f'{{"outer": {DOC}, "b": oops}}',
        f"{{oops {DOC}}}",
        f"[see {DOC}]",
        f"\\[{DOC} x\\]",
        f"{DOC}\n{{a: two}}",
        f"{DOC} or {{\u201ca\u201d\uff1a2}}",
        f'{{"a": oops, "note": "\n</think>\n{DOC}',
        '{"a": 1 "b": 2}',
        '{"a": [1,, 2]}',
        '{"a": [1, 2}',
        '{"a": 1,500}',
        '{"a": 007}',
        '{"a": +49151}',
        '{"a": 1.}',
        '{"a": (1, 2)}',
        '{"a": undefined}',
        "{True: 1}",
        "{'a': 'Let's go'}",
        '{"a": [1, #2,\n3]}',
        '{"a": 10 // 3\n}',
        '{"a": "use "# as the marker"\n}',
        '{"a": "a 5" # 10 bolt"\n}',
    ],
    "omitted_content": [
        '{"a": [1, 2, ...]}',
        '{"a": [1, 2 /* and 38 more */]}',
        '{"a": [1, 2, /* 3 to 9 */]}',
        '{"a": [1, // etc.\n 9]}',
        '{"a": [1, 2 # rest omitted for brevity\n]}',
        '{"a": [1, // e.g. 2, 3, etc.\n 9]}',
        '{"a": 1, // b, c, etc.\n "z": 9}',
        '{"a": 1, // other fields, e.g. b, c, etc.\n "z": 9}',
        '{"a": [ // the cards\n]}',
        '{"a": [1,\n // y los dem\u00e1s\n]}',
        '{"a": 1, // note "b": 2,\n "c": 3}',
    ],
    "ambiguous_escape": [
        '{"a": "if x:\n  print(\'1\\n\')"}',
        r'{"a": "E:\maps"}',
        r"{'a': 'C:\x64'}",
        r"{'a': '\/'}",
        r'{"a": "\u12"}',
    ],
    "bad_unicode": [r'{"a": "\ud83c"}', r'{"\udc00": 1}', '{"a": "\ud83c"}'],
    "duplicate_key": ['{"a": 1, a: 2}', '{"a": 1, "\\u0061": true}', '{"a": [1], "a": [1, 2]}'],
    "non_finite_number": ['{"a": NaN}', '{"a": -Infinity}', "{'a': inf}"],
    "no_document": ["", " \n", "I cannot, {name}.", "As in [1].", f"<think>{DOC}</think>", "42 ."],
    "extra_text": [
        f"{DOC}\nThe second one:\n",
        f"```json\n{DOC}\n```\n```json\n",
        f"```\n{DOC}\n```\n```\n",
        f"<tool_call>{DOC}</tool_call>\n<tool_call>",
        f"Option A: [1, 2]\nOption B: {DOC}",
        f"{DOC}\nOr rather {{}} then.",
        f"```json\n{DOC}\n```\n```json\na: 2\n```",
        f"name: root\nchildren:\n  - {DOC}\n  - name: other",
        f"query: shoes\nfilters: {DOC}",
        '> {"a": "x\n> y"}',
        f"filters:\n  {DOC}\nquery: shoes",
        f'search(query="shoes", filters={DOC})',
        '  > Here: {"a": "x\n  > y"}',
        f"args: {DOC}\n\ntool: send",
        f"args: {DOC}\nto:\n  - bob",
        f"note: {'word ' * 40}\nargs: {DOC}",
        f'tool = "send"\nargs = {DOC}',
        f'send(to="bob (work)", body={DOC})',
        f"send(bob, {DOC})",
        f"send({DOC}, bob)",
        f'search(filters={DOC}, query="shoes")',
        f"{DOC}, b: 2",
        f'{DOC}\n"b',
        f"{DOC}\n...",
        f"{DOC}\n42",
        "\"{'a': 1} is what",
        f"```python\nx = {DOC}\nx.update(b=2)\n```",
        f"```yaml\nname: x\nconfig: {DOC}\n```",
        f"```json\n{DOC}\nb: 2\n```",
        f"{DOC}\n{{a=2}}",
        f"{DOC} // same for the other cities",
        f"{DOC}\n{{...}}",
    ],
}


@pytest.mark.parametrize(
    ("code", "text"), [(code, text) for code, texts in OBJECTS.items() for text in texts], ids=ascii
)
def test_an_object_root(code, text):
    assert refusal(text).code == code


@pytest.mark.parametrize(
    ("code", "root", "text"),
    [
        ("extra_text", "array", "The values lie in [0, 1]."),
        ("extra_text", "array", "[1] Smith, on kilns"),
        ("extra_text", "array", 'I cannot choose among ["x", "y"], sorry.'),
        ("extra_text", "array", "Look at data['x']"),
        ("extra_text", "array", '- Facilities: ["x", "y"]'),
        ("extra_text", "array", 'name: kiln\ntags: ["x", "y"]'),
        ("extra_text", "array", "Primes: [2]. The format:\n[1, 2, 3]"),
        ("extra_text", "array", f"[{DOC}]\nNo, the answer is [] after all."),
        ("extra_text", None, f"It is [1, 2] given\n{DOC}"),
        ("extra_text", "array", "[1, 2]\nOr [1, 2, three] if you like."),
        ("syntax", "array", "[[1, 2], oops]"),
        ("extra_text", "array", "[1, 2]\n[38 items truncated]"),
        ("extra_text", "array", "The grid: [0] * 10"),
        ("no_document", "integer", "The answer is 42"),
        ("no_document", "integer", "42 or 43"),
        ("no_document", "integer", "```\n1,000\n```"),
        ("no_document", "string", "plain words"),
        ("several_documents", "integer", "```\n1\n```\n```\n2\n```"),
        ("cut_off", "integer", "<think>x</think>12"),
        ("cut_off", "integer", "```json\n12"),
        ("cut_off", None, '"see\n[1, 2, 3]\nand'),
        ("fragment", "string", '"yes" or "no"'),
    ],
)
def test_other_roots(code, root, text):
    assert refusal(text, root).code == code


@pytest.mark.parametrize(
    ("text", "path", "where"),
    [
        ('So:\n{"a/b": [0, {"k": 1,\n  "k": 2}]}', "/a~1b/1/k", "line 3, column 3"),
        ('\ufeff{"a": [1, NaN]}', "/a/1", "line 1, column 11"),
        ('{\r\n"a": {"p": "E:\\maps"}}', "/a/p", "line 2, column 15"),
        (f'{DOC}\n\n  {{"a":2}}', "", "line 3, column 3"),
    ],
)
def test_an_issue_says_where(text, path, where):
    issue = refusal(text)
    assert issue.path == path
    assert f" at {where};" in issue.message


@pytest.mark.parametrize(
    "reason", ["length", "max_tokens", "FinishReason.MAX_TOKENS", "content_filter", "SAFETY"]
)
def test_a_limit_or_a_filter_refuses_even_a_whole_document(reason):
    assert is_cut_off(reason)
    assert refusal(f"```json\n{DOC}\n```", finish_reason=reason).code == "cut_off"


@pytest.mark.parametrize("reason", [None, "", "stop", "end_turn", "stop_sequence", "stopstop"])
def test_other_finish_reasons_are_not_cuts(reason):
    assert not is_cut_off(reason)


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("too_deep", "[" * (MAX_DEPTH + 1) + "1" + "]" * (MAX_DEPTH + 1)),
        ("too_large", DOC + " " * MAX_BYTES),
        ("too_large", DOC + "\u00e9" * (MAX_BYTES // 2)),
        ("too_large", f"[{'1' * 4301}]"),
        ("too_large", DOC + " [1]" * 10_000),
    ],
    ids=["depth", "characters", "bytes", "digits", "brackets"],
)
def test_limits(code, text):
    assert refusal(text).code == code
