"""Keep a SQLite table in step with a map. Usage: sqlite_table.py MAP DATABASE, after any change."""

import sqlite3
import sys
from contextlib import closing

import kcm

map_path, database = sys.argv[1:]
model = kcm.load(map_path)

# The rows and their revision are committed together, so a failed run can be repeated.
with closing(sqlite3.connect(database)) as connection, connection:
    connection.execute("create table if not exists synced (revision)")
    connection.execute(
        "create table if not exists documents "
        "(id primary key, title, url, date, topic, subtopic, score, topic_name)"
    )
    (revision,) = connection.execute("select coalesce(max(revision), 0) from synced").fetchone()
    written = connection.executemany(
        "replace into documents "
        "values (:id, :title, :url, :date, :topic, :subtopic, :score, :topic_name)",
        model.documents(changed_since=revision),
    ).rowcount
    connection.execute("insert into synced values (?)", [model.revision_])

    # The map remembers nothing of a removed or faded document, so the feed cannot list it.
    held = {row["id"] for row in model.documents()}
    gone = [row for row in connection.execute("select id from documents") if row[0] not in held]
    connection.executemany("delete from documents where id = ?", gone)

print(f"revision {model.revision_}: wrote {written:,} rows and deleted {len(gone):,}")
