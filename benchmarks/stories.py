"""Clips with known masks, in which cut-outs of photos enter, leave, hide and cross.

The backdrop pans, each cut-out sways and swells, and the light drifts, so no two frames match.
"""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from ovseg_cli.core import rle
from ovseg_cli.video.frames import Frame

WIDTH, HEIGHT, RATE = 640, 360, 24
SEEN_PIXELS = 100  # with fewer in view, an object has not yet appeared
SAME_IOU = 0.3


@dataclass(frozen=True)
class Actor:
    label: str
    picture: np.ndarray
    mask: np.ndarray
    side: int = 170  # its longer one, on screen


@dataclass(frozen=True)
class Props:
    actors: list[Actor]  # the first two are lookalikes
    backdrops: list[np.ndarray]  # two
    wall: np.ndarray


@dataclass(frozen=True)
class Shot:
    backdrop: np.ndarray
    walks: list[tuple[Actor, np.ndarray]]  # back to front; each frame's x of the centre
    wall: tuple[np.ndarray, int, int] | None = None  # its picture, left and right


def film(rng, *shots):
    """Yields each frame with its index mask, in which actors count from 1 through all shots."""
    index = first = 0
    for shot in shots:
        backdrop = cv2.resize(shot.backdrop, (WIDTH + 200, HEIGHT + 110))
        phases, heights = rng.uniform(0, 6.3, 8), rng.uniform(0.47, 0.6, len(shot.walks))
        for time in range(len(shot.walks[0][1])):
            sway = np.sin(time / np.array([35, 50, 4, 7, 5, 23, 31, 41]) + phases)
            pan = np.array([[1, 0, 100 * (sway[0] - 1)], [0, 1, 55 * (sway[1] - 1)]])
            image = cv2.warpAffine(backdrop, pan, (WIDTH, HEIGHT))
            truth = np.zeros((HEIGHT, WIDTH), np.uint8)
            for number, (actor, places) in enumerate(shot.walks):
                turn = (-1) ** number * sway
                centre = places[time], heights[number] * HEIGHT + 5 * turn[2]
                mask = _paste(image, actor, centre, actor.side * (1 + 0.07 * turn[3]), 6 * turn[4])
                truth[mask] = first + number + 1
            if shot.wall:
                picture, left, right = shot.wall
                image[:, left:right] = cv2.resize(picture, (WIDTH, HEIGHT))[:, left:right]
                truth[:, left:right] = 0
            light = np.diag(1 + 0.1 * sway[5] + 0.025 * np.array([sway[6], 0, sway[7]]))
            yield Frame(index, index / RATE, cv2.transform(image, light)), truth
            index += 1
        first += len(shot.walks)


def _paste(image, actor, centre, side, degrees):
    middle = np.array(actor.mask.shape[::-1]) / 2
    move = cv2.getRotationMatrix2D(middle, degrees, side / max(actor.mask.shape))
    move[:, 2] += centre - middle
    mask = cv2.warpAffine(actor.mask.astype(np.float32), move, (WIDTH, HEIGHT)) > 0.5
    image[mask] = cv2.warpAffine(actor.picture, move, (WIDTH, HEIGHT))[mask]
    return mask


def walk(rng, *stops):
    """Positions through these x's at a seeded pace. A tuple (x, frames) also waits there."""
    pace, places = rng.uniform(8, 14), []
    for stop in stops:
        goal, wait = stop if isinstance(stop, tuple) else (stop, 1)
        start = places[-1] if places else goal
        places += [
            *np.linspace(start, goal, round(abs(goal - start) / pace), False),
            *[goal] * wait,
        ]
    return np.array(places)


def _reach(actor):
    """How far it extends to each side of its centre, at most."""
    return round(actor.side * (0.54 * actor.mask.shape[1] / max(actor.mask.shape) + 0.04))


def hidden(rng, props, frames):
    """It walks behind a wall, waits, and comes out on the other side."""
    actor, reach = props.actors[0], _reach(props.actors[0])
    places = walk(rng, (100, 4), (320, frames), (540, 8))
    wall = props.wall, 320 - reach, 320 + reach
    return film(rng, Shot(props.backdrops[0], [(actor, places)], wall))


def gone(rng, props, frames):
    """It walks out of the frame, and comes back from the same side or the other."""
    actor, reach = props.actors[0], _reach(props.actors[0])
    back = walk(rng, -reach, (180, 8))
    back = WIDTH - back if rng.random() < 0.5 else back
    places = np.hstack([walk(rng, (200, 4), (-reach, frames)), back])
    return film(rng, Shot(props.backdrops[0], [(actor, places)]))


def crossing(rng, props):
    places = walk(rng, (110, 3), (530, 6))
    walks = [(props.actors[0], places), (props.actors[1], WIDTH - places)]
    return film(rng, Shot(props.backdrops[0], walks))


def cut(rng, props):
    """After the cut, a lookalike is just where the first would have been."""
    halves = np.array_split(walk(rng, 180, 460), 2)
    shots = zip(props.backdrops, props.actors[:2], halves, strict=True)
    return film(rng, *(Shot(backdrop, [(actor, places)]) for backdrop, actor, places in shots))


def entrance(rng, props):
    """A newcomer joins a lookalike that is already there."""
    reach = _reach(props.actors[1])
    places = walk(rng, (-reach, int(rng.integers(5, 25))), (170, 8))
    stays = np.linspace(500, 450, len(places))
    return film(
        rng, Shot(props.backdrops[0], [(props.actors[0], stays), (props.actors[1], places)])
    )


def pole(rng, props):
    places = walk(rng, (170, 3), (320, 24))
    return film(rng, Shot(props.backdrops[0], [(props.actors[0], places)], (props.wall, 308, 332)))


STORIES = {
    **{f"hidden {n}": partial(hidden, frames=n) for n in (5, 30, 150)},
    **{f"gone {n}": partial(gone, frames=n) for n in (5, 30, 150)},
    "crossing": crossing,
    "cut": cut,
    "entrance": entrance,
    "pole": pole,
}


@dataclass(frozen=True)
class Outcome:
    areas: np.ndarray  # (frames, actors), in view
    ids: np.ndarray  # (frames, actors): the track that lies on each, or 0
    ious: np.ndarray  # (frames, actors)
    shown: list[set[int]]  # all ids in each frame

    def usual_id(self, actor, frames):
        """Its commonest track over this slice, or 0 if it has none there."""
        ids = self.ids[frames, actor]
        return int(np.bincount(ids[ids > 0], minlength=1).argmax())

    def missed_after_entrance(self, actor):
        entered = int((self.areas[:, actor] >= SEEN_PIXELS).argmax())
        return int(np.append(self.ids[entered:, actor] > 0, True).argmax())


def watch(segmenter, story):
    frames, truths = zip(*story, strict=True)
    actors = range(1, np.max(truths) + 1)
    areas = np.array([[np.count_nonzero(truth == n) for n in actors] for truth in truths])
    ids, ious, shown = np.zeros_like(areas), np.zeros(areas.shape), []
    for result in segmenter.segment(frames):
        time = result.index
        shown.append({mask.track_id for mask in result.masks})
        for mask in result.masks:
            under = truths[time][mask.region][rle.decode(mask.runs, mask.box, HEIGHT)]
            shared = np.bincount(under, minlength=len(actors) + 1)[1:]
            overlap = shared / (mask.area + areas[time] - shared)
            ids[time, overlap > np.maximum(ious[time], SAME_IOU)] = mask.track_id
            ious[time] = np.maximum(ious[time], overlap)
    return Outcome(areas, ids, ious, shown)
