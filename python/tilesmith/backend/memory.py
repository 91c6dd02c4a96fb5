"""What a second process need not work out again. It is kept in the cache, for this build only."""

from typing import Any

import torch

from .. import _native


def recall(question: Any) -> Any:
    """None if there is no answer."""
    return _native.call("recall", {"question": [question, torch.__version__]})


def remember(question: Any, answer: Any) -> None:
    _native.call("remember", {"question": [question, torch.__version__], "answer": answer})
