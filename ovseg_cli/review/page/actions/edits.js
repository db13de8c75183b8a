// The edits that need no model.
import { NoResultError, postJson } from "../api.js";
import { sortPair } from "../numbers.js";
import { showError, showStatus, state, updateState } from "../state.js";
import {
  findTrack,
  getListedTracks,
  getSelectedTrack,
  listTracksAfterSelected,
  requireSelectedTrack,
} from "../tracks.js";
import { askForClass } from "../views/dialogs.js";
import { refreshClip } from "./clips.js";
import { selectTrack } from "./navigation.js";

/** Send an edit and reload the clip. The message never says that a saved edit has failed. */
export async function submitEdit(path, parameters) {
  const { index, revision } = state.clip;
  const result = await postJson(`clips/${index}/${path}`, { ...parameters, revision }).catch(
    async (error) => {
      await refreshClip().catch(() => {}); // `error` is the one to report
      if (!(error instanceof NoResultError)) throw error;
      throw new Error(
        `${error.message} This edit may or may not be saved: History shows which, once the server responds.`,
      );
    },
  );
  const outcome = result.is_cancelled ? result.message : `${result.message} That is saved.`;
  await refreshClip().then(
    () => showStatus(result.message),
    (error) => showError(new Error(`${outcome} The page could not be refreshed: ${error.message}`)),
  );
  state.gridSelection = new Set();
  return result;
}

const applyEdit = (kind, parameters) => submitEdit(`edits/${kind}`, parameters);

const getIds = (tracks) => tracks.map((track) => track.id);

/** Return the grid's selection, without cards that a filter hides, or else the selected track. */
export function getTargets() {
  if (state.gridSelection.size)
    return getListedTracks().filter((track) => state.gridSelection.has(track.key));
  return getSelectedTrack() ? [getSelectedTrack()] : [];
}

function requireTargets() {
  const targets = getTargets();
  if (!targets.length) throw new Error("Select a track first.");
  return {
    tracks: [],
    candidates: [],
    ...Object.groupBy(targets, (t) => (t.is_candidate ? "candidates" : "tracks")),
  };
}

function requireTargetTracks() {
  const { tracks } = requireTargets();
  if (!tracks.length) throw new Error("A candidate is not in the labels. A promotes it.");
  return tracks;
}

/** Run `edit`, and select the next unchecked track in the order that the list had before it. */
async function editAndAdvance(edit) {
  const [following, wasCandidate] = [listTracksAfterSelected(), getSelectedTrack()?.is_candidate];
  await edit();
  const unchecked = following
    .map((track) => findTrack(track.key))
    .filter((track) => track && !track.accepted);
  const next = unchecked.find((track) => !track.is_candidate || wasCandidate);
  selectTrack(next?.key); // or none, so that one A too many does not uncheck the last track
}

/** Promote candidates and accept tracks. If all targets are accepted already, uncheck them. */
export async function acceptTargets() {
  if (!state.clip.tracks.length && !getTargets().length) return applyEdit("accept-all");
  const { tracks, candidates } = requireTargets();
  const unchecked = tracks.filter((track) => !track.accepted);
  if (!unchecked.length && !candidates.length)
    return applyEdit("unaccept", { tracks: getIds(tracks) });
  await editAndAdvance(async () => {
    if (unchecked.length) await applyEdit("accept", { tracks: getIds(unchecked) });
    if (candidates.length) await applyEdit("promote", { candidates: getIds(candidates) });
  });
}

export async function dropTargets() {
  const tracks = getIds(requireTargetTracks());
  await editAndAdvance(() => applyEdit("drop", { tracks }));
}

export async function relabelTargets() {
  const tracks = getIds(requireTargetTracks());
  const label = await askForClass(
    `Class of ${tracks.length > 1 ? `${tracks.length} tracks` : `#${tracks[0]}`}`,
  );
  if (label) await applyEdit("relabel", { tracks, label });
}

/** In the grid, merge the selection under its lowest id. Elsewhere, wait for the other track. */
export async function startMerge() {
  if (state.view === "frame") return updateState({ isMerging: Boolean(requireSelectedTrack()) });
  const tracks = getIds(requireTargetTracks()).sort((a, b) => a - b);
  await applyEdit("merge", { tracks });
  selectTrack(String(tracks[0]));
}

/** Select the track that the user clicked, or finish a merge with it. */
export async function pickTrack(key, frame) {
  if (!state.isMerging) return selectTrack(key, frame);
  const [selected, other] = [requireSelectedTrack(), findTrack(key)];
  if (!other || other === selected || other.is_candidate)
    throw new Error("Click another track, or press Esc.");
  await applyEdit("merge", { tracks: [other.id, selected.id] });
  selectTrack(other.key, state.frame);
}

export async function splitTrack() {
  const { tracks } = await applyEdit("split", {
    track: requireSelectedTrack().id,
    frame: state.frame,
  });
  selectTrack(String(tracks.at(-1)), state.frame);
}

export function startTrim() {
  requireSelectedTrack();
  updateState({ trimStart: state.frame, playUntil: null });
}

export const getTrimRange = () => sortPair(state.trimStart, state.frame);

export async function finishTrim() {
  const [first, last] = getTrimRange();
  await applyEdit("trim", { track: requireSelectedTrack().id, first, last });
  selectTrack(state.selectedKey, state.frame);
}

/** Select the first of an edit's tracks that exists, at the edit's frame. */
export function showEdit({ tracks, frame }) {
  const key = tracks.map(String).find(findTrack) ?? state.selectedKey;
  selectTrack(key, frame ?? (key === state.selectedKey ? state.frame : undefined));
}

/** `direction` is "undo" or "redo". Both act on the open clip only. */
export async function stepHistory(direction) {
  const previousIds = new Set(getIds(state.clip.tracks));
  const { tracks, frame } = await applyEdit(direction);
  const restored = tracks.filter((id) => !previousIds.has(id));
  showEdit({ tracks: [...restored, ...tracks], frame });
}
