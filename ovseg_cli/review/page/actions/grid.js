// Selecting several tracks in the grid.
import { state, updateState } from "../state.js";
import { getListedTracks } from "../tracks.js";
import { selectTrack } from "./navigation.js";

export function toggleGrid() {
  const view = state.view === "grid" ? "frame" : "grid";
  updateState({ view, panel: "tracks", playUntil: null, gridSelection: new Set() });
}

export function openCard(key, frame) {
  toggleGrid();
  selectTrack(key, frame);
}

export function toggleCard(key) {
  if (!key) return;
  selectTrack(key);
  state.gridSelection = state.gridSelection.symmetricDifference(new Set([key]));
}

/** Select the cards from the last clicked one to `key`. */
export function selectCardRange(key) {
  const keys = getListedTracks().map((track) => track.key);
  const [end, anchor] = [keys.indexOf(key), keys.indexOf(state.selectedKey)];
  const start = anchor < 0 ? end : anchor;
  state.gridSelection = state.gridSelection.union(
    new Set(keys.slice(Math.min(start, end), Math.max(start, end) + 1)),
  );
  selectTrack(key);
}

/** Select `tracks` without the candidates among them, or deselect them if all are selected. */
export function toggleCards(tracks = getListedTracks()) {
  const keys = new Set(tracks.filter((track) => !track.is_candidate).map((track) => track.key));
  const selection = state.gridSelection;
  state.gridSelection = keys.isSubsetOf(selection)
    ? selection.difference(keys)
    : selection.union(keys);
}
