// The tracks that are listed, and their order.
import { memoize, state } from "./state.js";

const countFrames = (track) =>
  track.spans.reduce((sum, [first, last]) => sum + last - first + 1, 0);

export const SORT_ORDERS = {
  priority: {
    label: "By flags",
    compare: (a, b) => state.ranks.get(a.key) - state.ranks.get(b.key),
  },
  score: { label: "By score", compare: (a, b) => a.score - b.score },
  start: { label: "By start", compare: (a, b) => a.spans[0][0] - b.spans[0][0] },
  length: { label: "By length", compare: (a, b) => countFrames(a) - countFrames(b) },
  label: { label: "By class", compare: (a, b) => a.label.localeCompare(b.label) },
  id: { label: "By id", compare: (a, b) => a.id - b.id },
};

export const FILTERS = {
  all: { label: "All", test: () => true },
  unchecked: { label: "Unchecked", test: (track) => !track.accepted },
  flagged: { label: "Flagged", test: (track) => getFlags(track).length > 0 },
  accepted: { label: "Accepted", test: (track) => track.accepted },
};

export const getFlags = (track) => (track.accepted ? [] : track.flags);

/** The frame at which a track is shown: its first flagged one, or else its middle. */
export const getEntryFrame = (track) =>
  getFlags(track)[0]?.frame ?? track.sample_frames[track.sample_frames.length >> 1];

export const getFrameRange = (track) => [track.spans[0][0], track.spans.at(-1)[1]];

export const formatTrackId = (track) => (track.is_candidate ? track.key : `#${track.id}`);

export const formatTrackName = (track) => `${track.label} ${formatTrackId(track)}`;

export const getShownCandidates = memoize(() =>
  state.showsCandidates
    ? state.candidates.filter((candidate) => candidate.score >= state.minCandidateScore)
    : [],
);

const getTracksByKey = memoize(
  () =>
    new Map(
      [...(state.clip?.tracks ?? []), ...getShownCandidates()].map((track) => [track.key, track]),
    ),
);

export const findTrack = (key) => getTracksByKey().get(key);

export const getSelectedTrack = () => findTrack(state.selectedKey);

export function requireSelectedTrack() {
  const track = getSelectedTrack();
  if (!track) throw new Error("Select a track first.");
  if (track.is_candidate) throw new Error(`${track.key} is a candidate: promote it with A first.`);
  return track;
}

function matchesQuery(track) {
  const words = state.trackQuery.toLowerCase().split(/\s+/);
  return words.every(
    (word) => word.replace(/^#/, "") === track.key || track.label.toLowerCase().includes(word),
  );
}

/** The list has tracks and then candidates. The grid has them by class and probability. */
export const getListedTracks = memoize(() => {
  const isListed = (track) => matchesQuery(track) && FILTERS[state.filter].test(track);
  const tracks = (state.clip?.tracks ?? []).filter(isListed).sort(SORT_ORDERS[state.sort].compare);
  const listed = [...tracks, ...getShownCandidates().filter(isListed)];
  if (state.view !== "grid") return listed;
  return listed.sort((a, b) => a.label.localeCompare(b.label) || b.score - a.score);
});

/** Return the listed tracks that follow the selected one, wrapping around at the end. */
export function listTracksAfterSelected() {
  const tracks = getListedTracks();
  const index = tracks.findIndex((track) => track.key === state.selectedKey);
  return [...tracks.slice(index + 1), ...tracks.slice(0, Math.max(index, 0))];
}
