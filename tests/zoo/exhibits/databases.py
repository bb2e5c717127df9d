"""Databases with work that is not yet committed."""

from zoo.exhibit import ROUTES, Exhibit, Try

EXHIBITS = [
    Exhibit(
        "sqlite",
        setup=[
            """
            import sqlite3
            con = sqlite3.connect("lab.db")
            con.execute("create table readings (n, note)")
            con.execute("insert into readings values (-1, 'committed')"); con.commit()
            # More than the cache holds, so that some of it is in the file already.
            con.execute("pragma cache_size = 10")
            con.executemany("insert into readings values (?, 'a note')", zip(range(20_000)))
            cursor = con.execute("select n from readings"); first = cursor.fetchone()
            """
        ],
        known=["first"],
        other=["con", "cursor"],
        work="con.execute('select count(*) from readings').fetchall()",
        tries=[
            Try("cursor = None; con = sqlite3.connect(':memory:'); import gc; gc.collect(); 1"),
            Try("del con, cursor; import gc; gc.collect(); first"),
            Try("con.commit()", writes=True, refusable=ROUTES, naming="con"),
        ],
        undos=["del first"],
        probes=["con.in_transaction, con.total_changes"],
        next_cells=[
            "cursor.fetchone()",
            "cursor.close(); con.commit(); con.close(); con = sqlite3.connect('lab.db')",
            "con.execute('pragma integrity_check').fetchall()",
            "con.execute('select count(*) from readings').fetchall()",
        ],
    ),
    Exhibit(
        "sqlite with a write-ahead log",
        setup=[
            """
            import sqlite3
            con = sqlite3.connect("lab.db")
            con.execute("pragma journal_mode = wal"); con.execute("create table readings (n)")
            con.execute("insert into readings values (1)"); con.commit()
            con.execute("insert into readings values (2)");
            """
        ],
        other=["con"],
        tries=[
            Try("con = None; import gc; gc.collect(); 1"),
            Try("con.execute('select n from readings').fetchall()", refusable=ROUTES, naming="con"),
            Try("sqlite3.connect('lab.db').execute('select n from readings').fetchall()"),
        ],
        probes=["con.in_transaction"],
        next_cells=[
            "con.commit(); con.execute('select n from readings').fetchall()",
            "con.close()",
        ],
    ),
    Exhibit(
        "SQLAlchemy",
        setup=[
            """
            import sqlalchemy as sa
            from sqlalchemy import orm
            class Base(orm.DeclarativeBase):
                pass
            class Sample(Base):
                __tablename__ = "samples"
                id = sa.Column(sa.Integer, primary_key=True)
                label = sa.Column(sa.String)
                def __repr__(self):
                    return f"Sample({self.label})"
            engine = sa.create_engine("sqlite:///lab.db")
            Base.metadata.create_all(engine)
            statements = []
            sa.event.listen(engine, "before_cursor_execute", lambda *a: statements.append(a[2]))
            session = orm.Session(engine)
            expired = Sample(label="a"); session.add(expired); session.commit()
            session.add(Sample(label="pending"))
            samples = [expired]
            """
        ],
        known=["statements"],
        touchy=["expired", "expired.label"],
        other=["engine"],
        tries=[
            Try("len(session.new)", refusable=["copies"], naming="session"),
            Try("session = engine = expired = samples = None; import gc; gc.collect(); 1"),
            Try("len(statements)"),
        ],
        probes=["len(session.new), statements, sa.inspect(expired).expired"],
        next_cells=[
            "session.commit(); session.query(Sample).all()",
            "session.close(); engine.dispose()",
        ],
    ),
]
