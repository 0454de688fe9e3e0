"""The error that framing raises when it refuses a text, and the advice for each error code."""

from ....schemas.issue import Issue
from ....schemas.json.values import show

_ADVICE = {
    "ambiguous_escape": "write a backslash as \\\\",
    "bad_unicode": "write the whole character",
    "cut_off": "generate the whole document again, with a higher token limit if one was reached",
    "duplicate_key": "give each key once",
    "extra_text": "send the JSON alone, with nothing before or after it",
    "fragment": "send one whole document, set apart from other text",
    "no_document": "send one JSON document, alone or in a code fence",
    "non_finite_number": "write a finite number or null",
    "omitted_content": "write the document out in full, without comments",
    "several_documents": "send one document in each reply",
    "syntax": "write strict JSON",
    "too_deep": "flatten the document",
    "too_large": "send less in each reply",
    "yaml_feature": "write plain YAML 1.2, with text keys and no tags or merge keys",
}
_YAML_ADVICE = _ADVICE | {
    "cut_off": "send the whole document in a code fence, and close the fence",
    "extra_text": "send the YAML alone in a code fence, with nothing before or after it",
    "no_document": "send one YAML document in a code fence that is labelled yaml",
    "syntax": "write valid YAML, with quotes around text that could be read another way",
}


class FramingError(Exception):
    """The text holds no document, or could be read in more than one way.

    `at` is the offset that the message names. `reach` is the offset up to which the text had been
    read when the problem was found. `path` is a JSON Pointer to the value concerned, if there is
    one.
    """

    def __init__(self, code: str, cause: str, at: int, *, reach: int = 0, path: str = "") -> None:
        super().__init__(cause)
        self.code = code
        self.cause = cause
        self.at = at
        self.reach = max(at, reach)
        self.path = path

    def issue(self, text: str, *, yaml: bool = False) -> Issue:
        advice = (_YAML_ADVICE if yaml else _ADVICE)[self.code]
        message = f"{self.cause} at {line_and_column(text, self.at)}; {advice}"
        return Issue(self.code, self.path, message)


def line_and_column(text: str, at: int) -> str:
    """Describe an offset as an editor would. This scans the text, so do not call it in a loop."""
    line = text.count("\n", 0, at) + 1
    column = at - text.rfind("\n", 0, at)
    return f"line {line}, column {column}"


def excerpt(text: str, at: int) -> str:
    """Quote the first few characters at an offset, for use in an error message."""
    return show(text[at : at + 24].partition("\n")[0].rstrip("\r"))
