"""How an exhibit is written down. Code may be indented, as it is in a triple-quoted string."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

ROUTES = ("auto", "copies")


@dataclass(frozen=True)
class Try:
    """Code for `jk try`, which must answer as it does when the user runs it as a cell."""

    code: str
    # The name of the exception that the cell ends in, if it does.
    raises: str | None = None
    # The routes on which jk may refuse, and the variable that the refusal must name.
    refusable: Sequence[str] = ()
    naming: str = ""
    # It writes through an open handle. It may then warn, or fail as a write does.
    writes: bool = False


@dataclass(frozen=True)
class Exec:
    """Code for `jk exec`, which the twin's user runs as a cell."""

    code: str
    raises: str | None = None
    # Text that the agent gets, unless `or_warns` lets a warning stand in for it.
    agent_sees: str = ""
    or_warns: bool = False
    # Text that reaches the user's console, and not the agent.
    user_sees: str = ""


@dataclass(frozen=True)
class Export:
    name: str
    format: str
    # Text that the file must have.
    holds: str = ""
    # If jk may refuse, the column that the refusal must name.
    refusable_for: str = ""


@dataclass(frozen=True)
class Exhibit:
    name: str
    # The user's cells, and the files that lie in their folder beforehand.
    setup: Sequence[str]
    files: Mapping[str, str] = field(default_factory=dict)
    # Names of types that jk knows. They can be read at any time.
    known: Sequence[str] = ()
    # Names that take their own code to read. That is refused while the user's code runs.
    foreign: Sequence[str] = ()
    # Like `foreign`, but their own code has effects, so they are not asked for when idle.
    touchy: Sequence[str] = ()
    # Names that jk may either read or refuse while the user's code runs.
    other: Sequence[str] = ()
    exports: Sequence[Export] = ()
    # Text that no listing may show.
    secrets: Sequence[str] = ()
    # What the running cell does over and over. How often must not matter to the probes.
    work: str = ""
    tries: Sequence[Try] = ()
    execs: Sequence[Exec] = ()
    # Code that the agent runs and then takes back. A probe must show its effect.
    undos: Sequence[str] = ()
    # Expressions that show the state without changing it.
    probes: Sequence[str] = ()
    # What the user runs last. They also end whatever threads and processes the exhibit has.
    next_cells: Sequence[str] = ()
    # The one kernel line that has this, if the other does not.
    only_on: str | None = None

    @property
    def variables(self):
        names = [*self.known, *self.foreign, *self.touchy, *self.other]
        return [name for name in names if name.isidentifier()]
