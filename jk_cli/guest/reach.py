"""What some code can get at: the session's variables, and the objects behind them.

The search follows the names in the code into containers, attributes and closures, and on through
the user's own functions, classes and modules. It does not read the code of libraries, and it runs
no code of the objects that it meets. It errs on the side of finding too much.
"""

from __future__ import annotations

import ast
import dis
import gc
import math
import os
import re
import sys
import time
from collections import deque
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FrameType, FunctionType, GeneratorType, ModuleType, TracebackType
from typing import Any, Callable, Iterable, Iterator

from .inspect.kinds import SCALARS
from .inspect.static import attributes, is_a, is_written_in_c, module_of, mro, name_of, namespace_of
from .inspect.summaries import variables_of
from .run.own_modules import edited_modules, is_own_file, is_own_module, names_in, own_modules

_SEE_ALL = {"globals", "eval", "exec", "get_ipython", "runfile", "runcell"}
# These see the session's variables only from the top level of a cell.
_SEE_OWN_SCOPE = {"locals", "vars"}
_WAYS_INTO_A_NAMESPACE = {"__main__", "__globals__", "f_globals", "f_locals", "user_ns"}
_WAYS_INTO_A_MODULE = {"getattr", "vars", "__dict__", "getmembers", "*"}
# Their arguments name all that they use. Any other magic may use any variable.
_PLAIN_MAGICS = {"time", "timeit", "prun", "capture", "matplotlib", "pwd", "cd", "env", "pip"}
_PLAIN_MAGICS |= {"pinfo", "pinfo2", "ls", "precision"}
# What these packages make belongs to the kernel, and leads to everything in it.
_KERNEL = {"ipykernel", "spyder_kernels", "comm", __name__.partition(".")[0]}
_HUBS = {("logging", "Manager"), ("traitlets.config.configurable", "SingletonConfigurable")}
_HUBS |= {("asyncio.events", "AbstractEventLoop")}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_BATCH = 20_000

CachedFunction = type(lru_cache(len))


def _completed(cls: type) -> type:
    """A class written in C may have neither bases nor members until it is first used."""
    if not mro(cls):
        type.__getattribute__(cls, "__mro__")
    return cls


def cache_of(function: Any) -> dict[Any, Any]:
    """The dict in a `CachedFunction`."""
    held = reversed(gc.get_referents(function))
    return next(x for x in held if type(x) is dict and x is not vars(function))


def lineage(cls: type) -> list[tuple[str, str]]:
    """The module and name of a class and of each of its bases."""
    return [(module_of(base), name_of(base)) for base in mro(_completed(cls))]


def belongs_to_the_kernel(cls: type) -> bool:
    bases = lineage(cls)
    return bases[0][0].partition(".")[0] in _KERNEL or not _HUBS.isdisjoint(bases)


def is_own_class(cls: type) -> bool:
    module = module_of(cls)
    if module in sys.modules:
        return module == "__main__" or is_own_module(sys.modules[module])
    # Spyder has dropped its package. A library's is still there, unless it is made up in C.
    if module.partition(".")[0] not in sys.modules and not is_written_in_c(_completed(cls)):
        return True
    return any(map(is_own_function, namespace_of(_completed(cls)).values()))


def is_own_function(value: object) -> bool:
    return type(value) is FunctionType and is_own_namespace(value.__globals__)


def is_own_memoised(value: object) -> bool:
    """Whether it is a function of the user's under `lru_cache`."""
    return type(value) is CachedFunction and is_own_function(vars(value).get("__wrapped__"))


def is_own_namespace(names: dict[str, Any]) -> bool:
    """A file name would not tell: libraries generate code too, under names such as `<string>`."""
    return names.get("__name__") == "__main__" or is_own_file(names.get("__file__"))


def _was_added(member: object) -> bool:
    """Whether the user has given a library's class this method, property or accessor."""
    cls = type(member)
    if cls is FunctionType or cls is property:
        return is_own_function(getattr(member, "fget", member))
    accessor = attributes(member).get("_accessor") if name_of(cls).endswith("Accessor") else None
    return is_a(accessor, type) and is_own_class(accessor)  # type: ignore[arg-type]


def title_of(namespace: dict[str, Any]) -> str:
    """A module's name, or a script's file."""
    name = namespace.get("__name__", "__main__")
    functions = (f for f in list(namespace.values()) if type(f) is FunctionType)
    files = (f.__code__.co_filename for f in functions if f.__globals__ is namespace)
    return os.path.basename(next(files, "script")) if name == "__main__" else str(name)


def other_globals(shell: Any) -> list[dict[str, Any]]:
    """Of the user's modules, and of the scripts whose functions or objects are in the console."""
    values = list(shell.user_global_ns.values())
    classes = {id(c): c for c in (x if is_a(x, type) else type(x) for x in values)}
    for cls in filter(is_own_class, classes.values()):
        values += list(namespace_of(cls).values())
    found = [function.__globals__ for function in filter(is_own_function, values)]
    found += map(names_in, filter(is_own_module, [*values, *own_modules(shell).values()]))
    return list({id(x): x for x in found if x is not shell.user_global_ns}.values())


class _Uses:
    """The names in one piece of code."""

    def __init__(self) -> None:
        self.read: set[str] = set()
        self.assigned: set[str] = set()
        self.attributes: set[str] = set()
        self.imports: set[str] = set()
        self.texts: set[str] = set()
        self.magics: set[str] = set()

    def read_in_texts(self) -> set[str]:
        """Names in a formula, in `df.query("a > @limit")` or in `pd.eval("a + b")`."""
        evaluates = bool(self.attributes & {"eval", "evaluate", "sql", "query"})
        return {
            word
            for text in self.texts
            for word in re.findall(r"\w+" if evaluates or "~" in text else r"(?<=@)\w+", text)
        }


@lru_cache(maxsize=2048)
def _uses_of_compiled(code: CodeType) -> _Uses:
    uses, pending = _Uses(), [code]
    while pending:
        part = pending.pop()
        pending += [constant for constant in part.co_consts if type(constant) is CodeType]
        uses.texts.update(constant for constant in part.co_consts if type(constant) is str)
        for step in dis.get_instructions(part):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
                uses.read.add(step.argval)
            elif step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
                uses.assigned.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                uses.imports.add(step.argval)
            elif step.opcode in dis.hasname:
                uses.attributes.add(step.argval)
    return uses


class _CellUses(_Uses):
    """A name that the cell binds before it reads it is not the session's: `with ... as f`."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.sees_own_scope = False
        with suppress(SyntaxError, ValueError):  # It will not run at all.
            self._visit_all(ast.parse(source).body, set())

    def _visit_all(self, nodes: Iterable[ast.AST | None], bound: set[str]) -> None:
        for node in filter(None, nodes):
            self._visit(node, bound)

    def _bind(self, name: str, bound: set[str]) -> None:
        self.assigned.add(name)
        bound.add(name)

    def _visit(self, node: ast.AST, bound: set[str]) -> None:
        """Adds to `bound` the names that are certain to be bound after `node`."""
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                self._bind(node.id, bound)
            elif node.id not in bound:
                self.read.add(node.id)
        elif isinstance(node, ast.Assign):
            self._visit_all([node.value, *node.targets], bound)
        elif isinstance(node, (ast.With, ast.AsyncWith)):
            for item in node.items:
                self._visit_all([item.context_expr, item.optional_vars], bound)
            self._visit_all(node.body, set(bound))
        elif isinstance(node, (ast.For, ast.AsyncFor)):
            self._visit_all([node.iter, node.target, *node.body], set(bound))
            self._visit_all(node.orelse, set(bound))
        elif isinstance(node, _COMPREHENSIONS):
            loops = [part for g in node.generators for part in (g.iter, g.target, *g.ifs)]
            results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
            self._visit_all([*loops, *results], set(bound))
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            self._visit_import(node, bound)
        elif not self._visit_magic(node, bound):
            self._visit_other(node, bound)

    def _visit_import(self, node: ast.Import | ast.ImportFrom, bound: set[str]) -> None:
        for alias in node.names:
            self.imports.add(getattr(node, "module", None) or alias.name)
            self.attributes.add(alias.name)
            self._bind(alias.asname or alias.name.partition(".")[0], bound)

    def _visit_magic(self, node: ast.AST, bound: set[str]) -> bool:
        """IPython has turned `%time f(x)` into `get_ipython().run_line_magic("time", "f(x)")`."""
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
            return False
        receiver = getattr(getattr(node.func.value, "func", None), "id", None)
        texts = [str(arg.value) for arg in node.args if isinstance(arg, ast.Constant)]
        if receiver != "get_ipython" or not texts or len(texts) < len(node.args):
            return False
        if node.func.attr in ("run_line_magic", "run_cell_magic"):
            magic, text = texts[0], "\n".join(texts[1:])
            self.magics.update([magic, *re.findall(r"^\s*%+(\w+)", text, re.MULTILINE)])
            words = set(re.findall(r"\w+", text))
            self.assigned |= words
            self.imports.update(re.findall(r"[\w.]+", text) if "import" in words else ())
        elif node.func.attr in ("system", "getoutput"):
            words = set(re.findall(r"\w+", " ".join(re.findall(r"\{.*\}|\$[\w.]+", texts[0]))))
        else:
            return False
        self.read |= words - bound
        self.attributes |= words
        self.sees_own_scope |= bool(words & _SEE_OWN_SCOPE)
        return True

    def _visit_other(self, node: ast.AST, bound: set[str]) -> None:
        if isinstance(node, ast.Attribute):
            self.attributes.add(node.attr)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            self.texts.add(node.value)
        elif isinstance(node, ast.Call) and not node.args:
            self.sees_own_scope |= getattr(node.func, "id", None) in _SEE_OWN_SCOPE
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            self.read |= {node.target.id} - bound
        elif isinstance(node, ast.ClassDef):
            bound = set()  # Its methods do not see what its body binds.
        parameters = set()
        if isinstance(node, _FUNCTIONS):
            parameters = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
        for field, value in ast.iter_fields(node):
            parts = value if isinstance(value, list) else [value]
            parts = [part for part in parts if isinstance(part, ast.AST)]
            if field in ("body", "orelse", "finalbody") and not isinstance(node, ast.ClassDef):
                self._visit_all(parts, bound | parameters)
            else:
                for part in parts:
                    self._visit(part, set(bound))
        name = getattr(node, "name", None)  # Of a function, a class or a caught exception.
        if isinstance(name, str):
            self._bind(name, bound)


class Reach:
    """Make one before the code runs, and drop it soon: it keeps what it found alive.

    After `seconds` it stops searching, and `is_complete` is false.
    """

    def __init__(
        self,
        shell: Any,
        code: str,
        seconds: float = math.inf,
        borrowed: dict[str, Any] | None = None,
    ) -> None:
        # What it uses of a frame's variables, under labels such as `x (in fit)`.
        self.borrowed = borrowed or {}
        # The names in the session's namespace that the code may read, and so change in place.
        self.names: set[str] = set()
        # Those that it may bind or delete, whether they exist yet or not.
        self.assigned: set[str] = set()
        # Whether it can look variables up by itself. If so, `names` has all of them.
        self.everything = False
        self.is_complete = True
        # Every name and attribute in the code, and in the user's code that it leads to.
        self.words: set[str] = set()
        self.magics: set[str] = set()
        # The modules that it gets at, each with the names there that it may use.
        self.modules: dict[ModuleType, set[str]] = {}

        self._shell, self._deadline = shell, time.monotonic() + seconds
        self._pending: deque[tuple[str, list[Any]]] = deque()
        self._used: dict[int, tuple[dict[str, Any], set[str]]] = {}
        self._variable_by_id: dict[int, str] = {}
        self._by_type: dict[int, list[Any]] = {}
        self._followers: dict[int, Callable[[Any], Iterable[Any]] | None] = {}
        self._pending.extend((label, [value]) for label, value in self.borrowed.items())
        self._start(code)
        self._finish()

    def include(self, label: str, value: object) -> None:
        """Search on from an object that the code gets at in some way of its own."""
        self._pending.append((label, [value]))
        self._finish()

    def include_variables(self, names: Iterable[str]) -> None:
        self._read(names, self._shell.user_global_ns)
        self._finish()

    def include_definitions(self) -> None:
        """`pickle` looks each class and function up under its own name."""
        console = self._shell.user_global_ns
        for cls, group in list(self.groups()):
            own = is_own_class if issubclass(cls, type) else is_own_function
            for value in list(filter(own, group)):
                is_a_class = issubclass(cls, type)
                module = module_of(value) if is_a_class else value.__module__
                name = name_of(value) if is_a_class else value.__name__
                home = console if module == "__main__" else names_in(sys.modules.get(module))
                if home.get(name) is value:
                    self._read([name], home)
        for names, used in self.loose_globals():  # So that a receipt has the console's names.
            self._read([n for n in used if console.get(n) is names.get(n)], console)
        self._finish()

    def names_used_in(self, namespace: dict[str, Any]) -> set[str]:
        return self._used.get(id(namespace), (namespace, set()))[1]

    def variable_of(self, value: object) -> str | None:
        """The variable through which an object was first found, such as `df` or `config.db`."""
        return self._variable_by_id.get(id(value))

    def has_found(self, identity: int) -> bool:
        return identity in self._variable_by_id

    def groups(self) -> Iterator[tuple[type, list[Any]]]:
        """Every object found, by type. Numbers, strings and bytes are left out."""
        return ((type(group[0]), group) for group in self._by_type.values())

    def instances(self, module: str, name: str) -> list[Any]:
        """The objects of a class that need not have been imported, and of its subclasses."""
        return [x for cls, group in self.groups() if (module, name) in lineage(cls) for x in group]

    def packages(self) -> set[str]:
        """Those whose modules, classes, functions or objects were found."""
        modules = [names_in(module).get("__name__") for module in self.modules]
        for cls, group in self.groups():
            classes = group if issubclass(cls, type) else [cls]
            modules += [module for each in classes for module, _ in lineage(each)]
            modules += [function.__module__ for function in group] if cls is FunctionType else []
        return {module.partition(".")[0] for module in modules if type(module) is str}

    def _start(self, code: str) -> None:
        try:
            uses = _CellUses(self._shell.transform_cell(code))
        except Exception:  # Nested too deeply for us, or the user's input transformer failed.
            self._see_everything()
            return
        self.magics = uses.magics
        self._use(uses, self._shell.user_global_ns)
        if uses.sees_own_scope or uses.magics - _PLAIN_MAGICS:
            self._see_everything()
        for module in edited_modules(self._shell).values():
            names = names_in(module)
            # IPython 9 patches the functions and classes that are there.
            self._read([n for n, x in list(names.items()) if is_a(x, (type, FunctionType))], names)
            with suppress(OSError, SyntaxError, ValueError), open(names["__file__"], "rb") as file:
                self._use(_uses_of_compiled(compile(file.read(), "", "exec")), names)
        self._look_into_modules()

    def _finish(self) -> None:
        while self._pending and self.is_complete:
            self._search(*self._pending.popleft())
            if not self._pending:
                self._look_into_modules()
        self._followers.clear()  # They refer back to us, and a cycle would keep everything alive.

    def _see_everything(self) -> None:
        if not self.everything:
            self.everything = True
            self._read(variables_of(self._shell), self._shell.user_global_ns)

    def _used_in(self, namespace: dict[str, Any]) -> set[str]:
        """Not by module: Spyder drops the user's from `sys.modules`, and variables keep them."""
        return self._used.setdefault(id(namespace), (namespace, set()))[1]

    def namespaces(self) -> list[dict[str, Any]]:
        """The console's, and those of the user's modules and scripts that were found."""
        others = (names for names, _ in self._used.values())
        return [self._shell.user_global_ns, *filter(is_own_namespace, others)]

    def loose_globals(self) -> list[tuple[dict[str, Any], set[str]]]:
        """Those of no module that was found, as a script leaves, with the names used there."""
        of_modules = {id(names_in(module)) for module in self.modules}
        return [found for key, found in self._used.items() if key not in of_modules]

    def _read(self, names: Iterable[str], namespace: dict[str, Any]) -> None:
        if namespace is self._shell.user_global_ns:
            known, prefix = self.names, ""
        else:
            prefix = f"{namespace.get('__name__')}."
            known = self._used_in(namespace)
            module = sys.modules.get(prefix[:-1])
            # While Spyder runs a script, its globals pass for `__main__`.
            if module is not None and prefix != "__main__." and names_in(module) is namespace:
                self.modules[module] = known
        for name in sorted(name for name in names if name in namespace and name not in known):
            known.add(name)
            self._pending.append((prefix + name, [namespace.get(name)]))

    def _use(self, uses: _Uses, namespace: dict[str, Any]) -> None:
        self.words |= uses.read | uses.attributes
        self._read(uses.read | uses.read_in_texts(), namespace)
        # As in `getattr(sys.modules[__name__], step)`.
        finds_itself = "modules" in uses.attributes and (
            "__name__" in uses.read or "__main__" in uses.texts
        )
        if namespace is self._shell.user_global_ns:
            self.assigned |= uses.assigned
            if uses.read & _SEE_ALL:
                self._see_everything()
        elif uses.read & _SEE_ALL or finds_itself:
            self._read([name for name in namespace if name[:2] != "__"], namespace)
        if finds_itself and namespace.get("__name__", "__main__") == "__main__":
            self._see_everything()
        if "get_ipython" in uses.read or _WAYS_INTO_A_NAMESPACE & (uses.attributes | uses.imports):
            self._see_everything()
        # A text may be for `sys.modules` or `import_module`, and an import may be relative.
        names = {t for t in uses.texts if t != "__main__" and is_own_module(sys.modules.get(t))}
        names |= uses.texts if "__import__" in uses.read or "import_module" in self.words else set()
        parents = str(namespace.get("__package__") or "").split(".")
        for depth in range(len(parents) + 1):
            names |= {".".join([*parents[:depth], name]).strip(".") for name in uses.imports}
        for name in names & sys.modules.keys():
            self.words.update(name.split("."))
            self._pending.append((name, [sys.modules[name], sys.modules.get(name.split(".")[0])]))

    def _look_into_modules(self) -> None:
        """Any word may be an attribute of any module. A library's data is its own business."""
        for module, known in list(self.modules.items()):
            names = names_in(module)
            if is_own_module(module):
                whole = self.everything or self.words & _WAYS_INTO_A_MODULE
                words = {name for name in names if name[:2] != "__"} if whole else set()
                self._read(words | (self.words | {"__getattr__"}) - {"__builtins__"}, names)
                continue
            for word in (self.words & names.keys()) - known:
                known.add(word)
                if issubclass(type(names[word]), (ModuleType, type, FunctionType)):
                    self._pending.append((f"{names.get('__name__')}.{word}", [names[word]]))

    def _search(self, variable: str, waiting: list[Any]) -> None:
        seen = self._variable_by_id
        while waiting:
            if time.monotonic() > self._deadline:
                self.is_complete = False
                return
            batch, plain = waiting[-_BATCH:], []
            del waiting[-_BATCH:]
            if SCALARS.issuperset(map(id, map(type, batch))):
                continue
            for value in batch:
                kind = id(type(value))
                if kind in SCALARS or id(value) in seen:
                    continue
                if kind not in self._followers:
                    self._followers[kind] = self._follower_for(type(value))
                    waiting.append(type(value))
                if type(value) is dict and "__builtins__" in value:  # Some function's globals.
                    if value is self._shell.user_global_ns:
                        self._see_everything()
                    continue
                seen[id(value)] = variable
                self._by_type.setdefault(kind, []).append(value)
                follow = self._followers[kind]
                if follow:
                    waiting += follow(value)
                else:
                    plain.append(value)
            waiting += gc.get_referents(*plain)

    def _follower_for(self, cls: type) -> Callable[[Any], Iterable[Any]] | None:
        """None for the usual way, which is to ask the garbage collector."""
        bases = lineage(cls)
        if issubclass(cls, ModuleType):
            return self._follow_module
        if issubclass(cls, type):
            return self._follow_class
        if cls is FunctionType:
            return self._follow_function
        if cls is GeneratorType:
            return self._follow_generator
        if ("numpy", "ndarray") in bases:
            return _follow_array
        if ("weakref", "ReferenceType") in bases or ("builtins", "weakref") in bases:
            return lambda reference: ()
        if belongs_to_the_kernel(cls) or cls is FrameType or cls is TracebackType:
            return lambda value: ()
        return None

    def _follow_module(self, module: ModuleType) -> Iterable[Any]:
        if names_in(module) is self._shell.user_global_ns:
            self._see_everything()
        else:
            self.modules[module] = self._used_in(names_in(module))
        return ()

    def _follow_class(self, cls: type) -> Iterable[Any]:
        members = list(namespace_of(_completed(cls)).values())
        if not is_own_class(cls):
            members = list(filter(_was_added, members))
        if (module_of(cls).partition(".")[0], name_of(cls)) == ("pandas", "DataFrame"):
            members.append(sys.modules["pandas"].Series)  # What its columns are.
        return [*members, *mro(cls)]

    def _follow_function(self, function: FunctionType) -> Iterable[Any]:
        held = [function.__closure__, *gc.get_referents(function.__dict__)]
        if not is_own_function(function):  # It may wrap one of the user's.
            return held
        self._use(_uses_of_compiled(function.__code__), function.__globals__)
        return [*held, function.__defaults__, function.__kwdefaults__]

    def _follow_generator(self, generator: Any) -> Iterable[Any]:
        frame = generator.gi_frame
        if frame is None:
            return ()
        if is_own_file(frame.f_code.co_filename):
            self._use(_uses_of_compiled(frame.f_code), frame.f_globals)
        held = [*gc.get_referents(generator), *gc.get_referents(frame)]
        return [value for value in held if value is not frame.f_globals]


def reach_of(shell: Any, names: Iterable[str], seconds: float) -> Reach:
    """Of code that only names these variables. The brackets keep one from passing for a magic."""
    return Reach(shell, "\n".join(map("({})".format, names)), seconds)


def _follow_array(array: Any) -> Iterable[Any]:
    """The garbage collector knows nothing of an array's base, or of the objects in it."""
    ndarray = sys.modules["numpy"].ndarray
    plain = ndarray.view(array, ndarray)
    items = plain.ravel("K").tolist() if plain.dtype.hasobject else []
    return [ndarray.base.__get__(array), *gc.get_referents(array), *items]
