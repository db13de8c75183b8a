// What a row of the list and a card of the grid have in common.
import "../media/thumbnails.js";
import { state } from "../state.js";
import { formatTrackName } from "../tracks.js";
import { html } from "../vendor/index.js";

export function getTrackClasses(track) {
  const classes = {
    track: true,
    current: track.key === state.selectedKey,
    selected: state.gridSelection.has(track.key),
    accepted: track.accepted,
    candidate: track.is_candidate,
  };
  return Object.keys(classes)
    .filter((name) => classes[name])
    .join(" ");
}

export const renderTrackTitle = (track) => html`
  <div class="title">
    <b>${track.accepted ? "✓ " : ""}${formatTrackName(track)}</b>
    <small>${track.score.toFixed(2)}</small>
  </div>
`;

export const renderThumbnails = (track) => html`
  <div class="thumbnails">
    ${track.sample_frames.map(
      (frame) => html`
        <track-thumbnail title="Frame ${frame}" .frame=${frame} .track=${track}></track-thumbnail>
      `,
    )}
  </div>
`;

/** Return the frame of the thumbnail that `event` is on, if any. */
export const getThumbnailFrame = (event) => event.target.closest("track-thumbnail")?.frame;
