"""The result of a call of the executable, and how a terminal and a notebook show it."""

from __future__ import annotations

import html
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

# The verdicts for which the command exits with 0.
PASSING_VERDICTS = ("verified", "checked", "unverified")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The outcome of a run, a check or a plan. It is true only if `raise_for_verdict` would not raise."""

    report: dict[str, Any]
    """The JSON report."""
    text: str
    """What the command printed, errors and warnings included."""
    outputs: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """The whole outputs of a run, by name."""
    page: str | None = None
    """The HTML page that steps through the program, if one was made."""

    @property
    def verdict(self) -> str:
        """One of verified, checked, unverified, mismatch, refused, failed and inconclusive."""
        return str(self.report["verdict"])

    def raise_for_verdict(self) -> None:
        """Raises `VerdictError` unless the verdict is verified, checked or unverified."""
        __tracebackhide__ = True  # pytest then points at the caller
        if not self:
            raise VerdictError(self)

    # Otherwise `assert spmdrun.run(...)` would pass on a mismatch.
    def __bool__(self) -> bool:
        return self.verdict in PASSING_VERDICTS

    def __str__(self) -> str:
        return self.text.rstrip("\n")

    def __repr__(self) -> str:
        return f"<spmdrun.Result: {self.verdict}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        shown = f"<pre>{html.escape(str(self))}</pre>"
        if self.page is not None:
            # The sandbox gives the page an origin of its own, so its scripts cannot reach the notebook.
            shown = (
                f'<iframe title="spmdrun: {html.escape(self.verdict)}" sandbox="allow-scripts"'
                ' style="width: 100%; height: 760px; border: 0; resize: vertical"'
                f' srcdoc="{html.escape(self.page)}"></iframe>'
            )
        return {"text/plain": str(self), "text/html": shown}


class VerdictError(Exception):
    """The verdict was mismatch, refused, failed or inconclusive. The message has the command's text."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return f"the verdict is {self.result.verdict}\n\n{self.result}"
