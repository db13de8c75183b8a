"""The read-only queries that only the review page makes."""

from collections import defaultdict

from ovseg_cli.store.track_store import TrackStore


def read_track_boxes(store: TrackStore, track_id: int) -> list[tuple]:
    """Return (frame, quality, x, y, width, height) of each mask, in frame order."""
    query = "SELECT frame, quality, x, y, width, height FROM masks WHERE track = ? ORDER BY frame"
    return store.database.execute(query, (track_id,)).fetchall()


def read_candidate_boxes(store: TrackStore, candidates: list[int]) -> dict[int, list[tuple]]:
    """Return the rows of `read_track_boxes` by candidate, in one scan."""
    query = """SELECT candidate, frame, max(quality), x, y, width, height
        FROM tracklet_masks CROSS JOIN tracklets USING (tracklet)
        WHERE candidate IN (SELECT value FROM json_each(?))
        GROUP BY frame, candidate ORDER BY frame"""
    boxes = defaultdict(list)
    for row in store.database.execute(query, (str(candidates),)):
        boxes[row[0]].append(row[1:])
    return boxes
