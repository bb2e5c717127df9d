"""Plain Python, the state of IPython, and the user's own modules."""

from zoo.exhibit import Exec, Exhibit, Export, Try

EXHIBITS = [
    Exhibit(
        "aliases",
        setup=[
            """
            runs = [3, 1, 2]; same = runs
            study = {"runs": runs, "pair": (runs, runs)}
            ring = []; ring.append(ring)
            import collections
            groups = collections.defaultdict(list, a=[1])
            """
        ],
        known=["runs", "study", "study['runs'][0]"],
        other=["ring", "groups"],
        exports=[Export("study", "json", holds="[3, 1, 2]")],
        tries=[
            Try("runs.sort(); same, study['runs']"),
            Try("study['pair'][0].append(9); runs is same, runs"),
            Try("del runs; study.clear(); same"),
            Try("ring[0] is ring"),
            Try("runs += [4]; study['pair']"),
            Try("[n * len(same) for n in runs]"),
            Try("import copy; twin = copy.deepcopy(study); twin['runs'] is twin['pair'][0]"),
            Try("groups['b'].append(2); sorted(groups)"),
            Try("print(len(runs)); runs[7]", raises="IndexError"),
        ],
        undos=[
            "study['pair'][0].sort(); groups['b']; same = None",
            "runs = runs + [4]; study.clear()",
        ],
        probes=["runs, study, runs is same, groups"],
        next_cells=["same.append(4); study"],
    ),
    Exhibit(
        "closures",
        setup=[
            """
            import functools
            def counter():
                n = 0
                def inc():
                    nonlocal n
                    n += 1
                return inc, lambda: n
            inc, get = counter()
            @functools.lru_cache
            def fib(n):
                return n if n < 2 else fib(n - 1) + fib(n - 2)
            total = 0
            def add(n, seen=[]):
                global total
                total += n
                seen.append(n)
                return len(seen)
            add_two = functools.partial(add, 2)
            add(5)
            """
        ],
        known=["total"],
        other=["inc", "fib", "add_two"],
        tries=[
            Try("inc(); inc(); get()"),
            Try("fib(20)"),
            Try("def fib(n): return -n\nfib(3)"),
            Try("counter()[0](); get()"),
            Try("add.__defaults__[0].clear(); add(0)"),
            Try("add(1), total"),
            Try("total = 100; add_two(); total"),
            Try("del total; add(1)", raises="NameError"),
        ],
        undos=["inc(); add_two()"],
        probes=["get(), total, add.__defaults__, fib.cache_info()"],
        next_cells=["inc(); get(), add_two(), fib(5)"],
    ),
    Exhibit(
        "classes",
        setup=[
            """
            import dataclasses, datetime, decimal, enum, pathlib
            class Arm(enum.Enum):
                DRUG = 1
                PLACEBO = 2
            @dataclasses.dataclass
            class Patient:
                arm: Arm
                seen: datetime.date
                dose: decimal.Decimal
                enrolled = []
            class Point:
                __slots__ = ("x", "y")
            patient = Patient(Arm.DRUG, datetime.date(2020, 1, 2), decimal.Decimal("0.1"))
            Patient.enrolled.append(patient)
            point = Point(); point.x = 1
            raw = pathlib.Path("data") / "raw.csv"
            decimal.getcontext().prec = 6
            """
        ],
        other=["patient", "point", "raw", "Patient", "patient.arm"],
        tries=[
            Try("isinstance(patient, Patient), patient.arm is Arm.DRUG"),
            Try("Patient.enrolled[0] is patient"),
            Try("dataclasses.replace(patient, arm=Arm.PLACEBO)"),
            Try("point.x += 1; point.x, hasattr(point, 'y')"),
            Try("Point.norm = lambda self: abs(self.x); point.norm()"),
            Try("patient.dose / 3"),
            Try("Arm(1) is patient.arm, list(Arm)"),
            Try("class Child(Patient): pass\nChild.enrolled == [patient]"),
            Try("point.z = 1", raises="AttributeError"),
            Try("match patient:\n    case Patient(arm=Arm.DRUG): print('treated')"),
        ],
        undos=["patient.arm = Arm.PLACEBO; point.x += 1; Point.norm = 1"],
        probes=["patient, point.x, hasattr(Point, 'norm')"],
    ),
    Exhibit(
        "objects with effects",
        setup=[
            """
            import threading, time
            calls = []
            lock = threading.Lock()
            class Instrument:
                def __repr__(self):
                    calls.append("repr")
                    lock.acquire()
                    until = time.monotonic() + 0.5
                    while time.monotonic() < until:
                        pass
                    lock.release()
                    return "<Instrument>"
            class Lazy:
                def __len__(self):
                    calls.append("len")
                    return 3
                def __getitem__(self, key):
                    calls.append("getitem")
                    raise IndexError(key)
                def __getattr__(self, name):
                    calls.append(name)
                    raise AttributeError(name)
                @property
                def shape(self):
                    calls.append("shape")
                    return (3,)
            class Rows(list):
                def __iter__(self):
                    calls.append("iter")
                    return super().__iter__()
                def __repr__(self):
                    calls.append("repr of a list")
                    return "Rows"
            instrument, lazy, rows = Instrument(), Lazy(), Rows([1])
            bench = {"devices": [instrument, lazy]}
            """
        ],
        touchy=["instrument", "lazy.shape", "lazy[0]"],
        known=["calls"],
        tries=[Try("len(calls)"), Try("instrument = lazy = None; len(calls)")],
        undos=["bench['devices'].append(rows); del instrument, lazy"],
        probes=["calls, lock.locked()"],
        next_cells=["lock.acquire(blocking=False), calls"],
    ),
    Exhibit(
        "iterators",
        setup=["squares = (n * n for n in range(5)); letters = iter('abc'); next(letters)"],
        other=["squares", "letters"],
        tries=[
            Try("list(squares)", refusable=["copies"], naming="squares"),
            Try("list(letters)"),
            Try("next(letters), next(letters, None), next(letters, None)"),
            Try("squares = [1]; squares"),
        ],
        next_cells=["list(squares), list(letters)"],
    ),
    Exhibit(
        "seeds and filters",
        setup=[
            """
            import os, random, sys, warnings
            random.seed(1); dice = random.Random(2)
            warnings.filterwarnings("error", message="diverged")
            os.environ["STUDY"] = "pilot"
            sys.setrecursionlimit(2345)
            """
        ],
        other=["dice"],
        tries=[
            Try("random.random()"),
            Try("dice.sample(range(100), 3)"),
            Try("warnings.warn('diverged')", raises="UserWarning"),
            Try("before = os.environ['STUDY']; os.environ['STUDY'] = 'main'; before"),
            Try("sys.getrecursionlimit()"),
            Try("os.chdir('..'); os.path.isdir('1')"),
            Try("random.seed(5); dice.seed(5); random.random() == dice.random()"),
        ],
        undos=["drawn = random.random(), dice.random()"],
        probes=["os.environ['STUDY']"],
        next_cells=["random.random(), dice.random()"],
    ),
    Exhibit(
        "the namespace",
        setup=["alpha = 1; beta = [2]\ndef look(name): return globals()[name]", "6 * 7"],
        known=["alpha"],
        tries=[
            Try("_"),
            Try("Out[max(Out)]"),
            Try("globals()['alpha']"),
            Try("[name for name in dir() if name in ('alpha', 'beta')]"),
            Try("eval('al' + 'pha + 1')"),
            Try("look('beta')"),
            Try("locals()['beta'] is beta"),
            Try("vars().get('alpha')"),
            Try("exec('alpha += 1'); alpha"),
            Try("import __main__; __main__.alpha, __name__"),
            Try("!echo {alpha}"),
            Try("alpha;"),
            Try("del alpha; look('alpha')", raises="KeyError"),
            Try("alpha +", raises="SyntaxError"),
            Try("%whos int list"),
            Try("import asyncio\nawait asyncio.sleep(0, alpha)"),
            Try("gamma", raises="NameError"),
        ],
        probes=["_, beta"],
        next_cells=["_ + 1"],
    ),
    Exhibit(
        "odd text",
        setup=["text = 'caf\\xe9 \\ud83d'; blob = bytes(range(4))"],
        known=["text", "blob"],
        tries=[
            Try("len(text), ascii(text)"),
            Try("text.encode()", raises="UnicodeEncodeError"),
            Try("print(text[:4]); blob"),
        ],
        execs=[Exec("raise ValueError(text)", raises="ValueError", agent_sees="café")],
        next_cells=["ascii(text)"],
    ),
    Exhibit(
        "own modules",
        files={
            "my_config.py": "scale = 1\nMISSING = object()\n",
            "my_model.py": """
                import logging, my_config
                log = logging.getLogger("model")
                log.handlers[:] = [logging.FileHandler("model.log", mode="w")]
                log.propagate = False
                with open("imports.txt", "a") as imports:
                    imports.write("imported\\n")
                cache = {}
                def f(x, default=my_config.MISSING):
                    cache[x] = x * my_config.scale
                    return cache[x], default is my_config.MISSING
                class Fit:
                    def scaled(self):
                        return my_config.scale
                """,
            "my_login.py": "from getpass import getpass\n",
            "script.py": "result = start + 1\nprint('ran')\n",
        },
        setup=[
            """
            import my_config, my_model
            from my_model import f
            my_config.scale = 3; my_model.log.warning("started")
            fit = my_model.Fit(); start = 1
            """
        ],
        known=["my_config.scale", "start"],
        other=["fit", "f"],
        tries=[
            Try("my_model.f(1)"),
            Try("f(2); my_model.cache"),
            Try("f is my_model.f, my_model.my_config is my_config"),
            Try("import sys; sys.modules['my_config'].scale"),
            Try("my_config.scale = 5; fit.scaled()"),
            Try("from my_model import Fit; isinstance(fit, Fit)"),
            Try("%run -i script.py\nresult"),
        ],
        execs=[Exec("import my_login")],
        undos=["my_config.scale = 5; f(2)"],
        probes=["my_config.scale, my_model.cache"],
        next_cells=[
            "my_model.log.warning('done'); my_model.log.handlers[0].close()",
            "import my_login; my_login.getpass()",
        ],
    ),
    Exhibit(
        "a module that sets up logging",
        files={
            "my_pipeline.py": """
                import logging
                logging.basicConfig(filename="run.log", filemode="w", force=True)
                def f(x):
                    return x + 1
                """
        },
        setup=["import logging, my_pipeline as mod; logging.warning('an hour of work'); n = 1"],
        known=["n"],
        tries=[Try("mod.f(1)"), Try("logging.getLogger().level, mod.f(n)")],
        next_cells=["logging.warning('more'); logging.basicConfig(force=True)"],
    ),
    Exhibit(
        "files named like standard modules",
        files={
            f"{name}.py": f"open('{name} was run', 'w').close()\n"
            for name in ("signal", "random", "pickle", "json", "types")
        },
        setup=["n = 2"],
        known=["n"],
        tries=[Try("n + 1"), Try("import json; json.dumps(n)")],
    ),
    Exhibit(
        "Spyder's runfile",
        only_on="spyder-kernels",
        files={"script.py": "result = 41 + 1\nprint('ran')\n"},
        setup=["n = 1"],
        known=["n"],
        tries=[Try("%runfile script.py\nresult")],
    ),
    # Last, since the import lasts as long as the kernel.
    Exhibit(
        "future imports",
        setup=["from __future__ import annotations", "n = 1"],
        known=["n"],
        tries=[Try("def f(x: NotYetDefined): pass\nf.__annotations__")],
        next_cells=["def g(x: Later): pass\ng.__annotations__"],
    ),
]
