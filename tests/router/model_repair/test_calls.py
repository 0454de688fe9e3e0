from types import SimpleNamespace

import pytest

from micropatch import MicropatchError, ScriptedModel
from support.types import gate


@pytest.mark.parametrize("argument", ["patch_model", "primary_model"])
@pytest.mark.parametrize(
    "thing",
    [
        lambda request: "{}",
        SimpleNamespace(chat=SimpleNamespace(completions=None)),
        SimpleNamespace(complete=print),
        SimpleNamespace(complete=print, name="mine", price=0.15),
        ScriptedModel,
        False,
    ],
)
def test_what_is_no_model_is_refused_at_load(tmp_path, argument, thing):
    with pytest.raises(MicropatchError, match=f"{argument} is a .* no model"):
        gate(tmp_path, **{argument: thing})
