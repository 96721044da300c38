"""Right and wrong scripts, each made by editing one in scripts/, with what the check has to say about it.

An edit replaces the one place where a text stands. `# here` marks the line at which the error has to be.
"""

import textwrap
from dataclasses import dataclass, field
from pathlib import Path

SCRIPTS = Path(__file__).parents[1] / "scripts"
MARKS = "import spmdrun.torch as spmd\n"


@dataclass
class Case:
    name: str
    base: str
    edits: dict = field(default_factory=dict)
    outcome: str = "verified"  # or the verdict and the code of the error
    says: str = ""
    ranks: int = 2

    def text(self):
        text = (SCRIPTS / f"{self.base}.py").read_text()
        for old, new in self.edits.items():
            assert text.count(old) == 1, f"{self.name}: {old!r}"
            line = text[text.rfind("\n", 0, text.index(old)) + 1 :]
            indent = line[: len(line) - len(line.lstrip(" "))]
            text = text.replace(old, textwrap.indent(new, indent).removeprefix(indent))
        return (MARKS if "spmd." in text and MARKS not in text else "") + text


DIFFERS = "mismatch differs-from-one-device"
HANGS = "refused would-hang"
UNKNOWN = "inconclusive unknown-data"
GUESSED = "inconclusive guessed-join"
EQUAL = "inconclusive equal-data"
RUNS_DIFFER = "inconclusive runs-differ"
