// Loading a clip, and keeping it current.
import { getJson } from "../api.js";
import { getMode, showStatus, state, updateState } from "../state.js";
import { getListedTracks } from "../tracks.js";
import { batch } from "../vendor/index.js";
import { requireNoMarks, selectTrack } from "./navigation.js";

const CANDIDATE_MARGIN = 0.1; // how far under the threshold the slider starts

const fetchCandidates = (clip, isNeeded = state.showsCandidates) =>
  isNeeded && clip.has_candidates ? getJson(`clips/${clip.index}/candidates`) : [];

/** A new track is ranked right after the selected one, so that it is checked next. */
function setClip(clip, candidates, ranks) {
  const selectedRank = ranks.get(state.selectedKey);
  const entries = clip.tracks.map(({ key }, index) => [
    key,
    selectedRank === undefined ? index : selectedRank + 0.5,
  ]);
  const clips = state.clips.map((entry) =>
    entry.index === clip.index ? { ...entry, ...clip.summary } : entry,
  );
  updateState({ clip, clips, candidates, ranks: new Map([...entries, ...ranks]) });
}

export async function selectClip(index, { key, frame } = {}) {
  requireNoMarks();
  const clip = await getJson(`clips/${index}`);
  const showsCandidates = state.showsCandidates || Boolean(key?.startsWith("c"));
  const candidates = await fetchCandidates(clip, showsCandidates);
  const keyScore = candidates.find((candidate) => candidate.key === key)?.score ?? 1;
  const minCandidateScore = Math.max(0, Math.min(clip.threshold - CANDIDATE_MARGIN, keyScore));
  batch(() => {
    setClip(clip, candidates, new Map());
    updateState({ showsCandidates, minCandidateScore, trackQuery: "", gridSelection: new Set() });
    updateState({ frame: clip.first, shown: null, zoom: 1, center: [0.5, 0.5] });
    selectTrack(key ?? getListedTracks()[0]?.key, frame);
  });
}

export async function refreshClip() {
  const clip = await getJson(`clips/${state.clip.index}`);
  if (clip.revision === state.clip.revision) return;
  // An unchanged track keeps its object, so that its row is not rendered again.
  const previous = new Map(state.clip.tracks.map((track) => [JSON.stringify(track), track]));
  clip.tracks = clip.tracks.map((track) => previous.get(JSON.stringify(track)) ?? track);
  setClip(clip, await fetchCandidates(clip), state.ranks);
}

export const getListedClips = () =>
  state.clips.filter((clip) => clip.name.toLowerCase().includes(state.clipQuery.toLowerCase()));

/** From a checked clip, forward goes to the next unchecked one. */
export async function stepClip(offset) {
  const clips = getListedClips();
  const position = clips.findIndex((clip) => clip.index === state.clip.index);
  const unfinished = [...clips.slice(position + 1), ...clips].find((clip) => !clip.is_checked);
  const next =
    (offset > 0 && state.clip.summary.is_checked && unfinished) || clips[position + offset];
  if (next) await selectClip(next.index);
  else showStatus(`This is the ${offset > 0 ? "last" : "first"} clip.`);
}

export async function toggleCandidates() {
  const showsCandidates = !state.showsCandidates;
  updateState({ showsCandidates, candidates: await fetchCandidates(state.clip, showsCandidates) });
  const best = getListedTracks().find((track) => track.is_candidate);
  if (best && getMode() === "frame") selectTrack(best.key);
  if (showsCandidates && !state.candidates.length)
    showStatus("This clip has no stored candidates under the threshold.");
}
