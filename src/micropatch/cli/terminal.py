# FORWARD
# ruff: noqa
from ..display import describe as describe
from ..display import issue_lines as issue_lines
from ..display import plain as plain
from ..display import plain_json as plain_json
from ..display import usage_line as usage_line
