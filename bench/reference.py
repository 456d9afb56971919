"""The answers that every engine is held to: DuckDB 1.5's, whose dialect Lakemoor follows."""

import hashlib
import pickle

from bench.answer import Answer
from bench.engine import Setup
from bench.peer import DUCKDB_1, Peer
from bench.query import Query


def expected_answers(setup: Setup, queries: list[Query]) -> list[Answer]:
    """Answers without the LIMIT, so that rows which tie with the last one are known. Kept beside the data."""
    statements = [query.unlimited_sql for query in queries]
    file = setup.dataset.folder / "answers" / hashlib.sha256("\0".join(statements).encode()).hexdigest()
    if not file.exists():
        with Peer(DUCKDB_1, setup).start() as session:
            distinct = {sql: session.run(sql) for sql in dict.fromkeys(statements)}
        content = pickle.dumps([distinct[sql] for sql in statements])
        file.parent.mkdir(exist_ok=True)
        draft = file.with_suffix(".draft")
        draft.write_bytes(content)
        draft.replace(file)
    answers: list[Answer] = pickle.loads(file.read_bytes())
    return answers
