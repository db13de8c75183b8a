"""Which tracks a person has accepted. It follows from the `edits` table."""

import json
from sqlite3 import Connection


def read_accepted_tracks(database: Connection) -> set[int]:
    """The result may include ids of tracks that no longer exist."""
    # An `accept` edit has no "accepted" key: it accepts its "tracks".
    query = """SELECT json_extract(details, iif(kind = 'accept', '$.tracks', '$.accepted')),
        json_extract(details, '$.unaccepted') FROM edits
        WHERE kind = 'accept' OR instr(details, 'accepted"') ORDER BY edit"""
    accepted: set[int] = set()
    for added, removed in database.execute(query):
        accepted.difference_update(json.loads(removed or "[]"))
        accepted.update(json.loads(added or "[]"))
    return accepted
