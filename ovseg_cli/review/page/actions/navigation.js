// Moving between frames and tracks.
import { clamp, snapFrame } from "../numbers.js";
import { zoomToSelectedTrack } from "../stage/viewport.js";
import { showStatus, state, updateState } from "../state.js";
import {
  findTrack,
  getEntryFrame,
  getFlags,
  getFrameRange,
  getListedTracks,
  getSelectedTrack,
  listTracksAfterSelected,
} from "../tracks.js";
import { batch } from "../vendor/index.js";

export const SPEEDS = [0.25, 0.5, 1, 2, 4];

export const seekFrame = (frame) =>
  updateState({ frame: snapFrame(state.clip, frame), playUntil: null });

export const stepFrames = (count) => seekFrame(state.frame + count * state.clip.step);

const getSelectedRange = () =>
  getSelectedTrack() ? getFrameRange(getSelectedTrack()) : [state.clip.first, state.clip.last];

/** `side` is 0 for the first frame and 1 for the last. */
export const seekTrackEnd = (side) => seekFrame(getSelectedRange()[side]);

export function togglePlayback() {
  const { first, last } = state.clip;
  if (state.playUntil !== null) state.playUntil = null;
  else updateState({ frame: state.frame === last ? first : state.frame, playUntil: last });
}

export function playSelectedTrack() {
  const [frame, playUntil] = getSelectedRange();
  updateState({ frame, playUntil });
}

export function stepSpeed(offset) {
  state.speed = SPEEDS[clamp(SPEEDS.indexOf(state.speed) + offset, 0, SPEEDS.length - 1)];
}

export function requireNoMarks() {
  if (state.progress) throw new Error("A mask is being saved. Esc cancels that.");
  if (state.draft?.steps.length) {
    throw new Error(
      `Frame ${state.draft.frame} has unsaved marks. Enter saves them, and Esc discards them.`,
    );
  }
}

export function selectTrack(key, frame) {
  requireNoMarks();
  const track = findTrack(key);
  batch(() => {
    updateState({
      selectedKey: track?.key ?? null,
      draft: null,
      isMerging: false,
      trimStart: null,
    });
    seekFrame(frame ?? (track ? getEntryFrame(track) : state.frame));
    if (state.isFollowing) zoomToSelectedTrack();
  });
}

export function stepTrack(offset) {
  const tracks = getListedTracks();
  const index = tracks.findIndex((track) => track.key === state.selectedKey);
  if (tracks.length) selectTrack(tracks[clamp(index + offset, 0, tracks.length - 1)].key);
}

/** Go through the selected track's flags in frame order, and then to the next flagged track. */
export function seekNextFlag() {
  const selected = getSelectedTrack();
  const later = selected && getFlags(selected).find((flag) => flag.frame > state.frame);
  const track = later
    ? selected
    : [...listTracksAfterSelected(), selected].find((next) => next && getFlags(next).length);
  if (!track) return showStatus("No listed track is flagged.");
  const flag = later || track.flags[0];
  selectTrack(track.key, flag.frame);
  showStatus(`#${track.id}: ${flag.text}`);
}
