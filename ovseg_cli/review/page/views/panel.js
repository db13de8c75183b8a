// The side panel: the tracks, the clips or the history.
import { getListedClips, selectClip } from "../actions/clips.js";
import { pickTrack, showEdit } from "../actions/edits.js";
import { selectTrack } from "../actions/navigation.js";
import { createClickHandler } from "../dispatch.js";
import { state } from "../state.js";
import { getFlags, getListedTracks } from "../tracks.js";
import { guard, html, live, nothing, repeat } from "../vendor/index.js";
import { renderCommand } from "./controls.js";
import { renderFilters } from "./filters.js";
import { getFrameAtPointer, renderSpans } from "./timeline.js";
import {
  getThumbnailFrame,
  getTrackClasses,
  renderThumbnails,
  renderTrackTitle,
} from "./track-parts.js";

const MAX_LISTED_FLAGS = 4;
const PAGE_SIZE = 200; // thousands of rows would slow every repaint

function renderTrackRow(track) {
  const [classes, flags] = [getTrackClasses(track), getFlags(track)];
  const createPicker = (getFrame) => (event) => {
    const frame = getFrame(event); // now, since `currentTarget` is cleared after the event
    createClickHandler(() => pickTrack(track.key, frame))(event);
  };
  const renderFlag = ({ text, frame }) => html`
    <button class="flag" @click=${createPicker(() => frame)}>${text}</button>
  `;
  return guard(
    [track, classes],
    () => html`
      <li
        class=${classes}
        data-key=${track.key}
        .style="--color: ${track.color}"
        @click=${createPicker(getThumbnailFrame)}
        @pointerenter=${() => (state.hoveredKey = track.key)}
        @pointerleave=${() => (state.hoveredKey = null)}
      >
        ${renderTrackTitle(track)}${renderThumbnails(track)}
        <div class="flags">
          ${flags.slice(0, MAX_LISTED_FLAGS).map(renderFlag)}
          ${
            flags.length > MAX_LISTED_FLAGS
              ? html`
                  <small>and ${flags.length - MAX_LISTED_FLAGS} more</small>
                `
              : nothing
          }
        </div>
        <div class="frames" @click=${createPicker(getFrameAtPointer)}>${renderSpans(track)}</div>
      </li>
    `,
  );
}

/** The page is the one that has the selected track, so turning it selects another. */
function renderPager(tracks, start) {
  const renderButton = (text, track) => html`
    <button ?disabled=${!track} @click=${createClickHandler(() => selectTrack(track.key))}>
      ${text}
    </button>
  `;
  return html`
    <div class="bar">
      ${renderButton("‹", tracks[start - PAGE_SIZE])}
      ${renderButton("›", tracks[start + PAGE_SIZE])}
      <small>
        ${start + 1} to ${Math.min(start + PAGE_SIZE, tracks.length)} of ${tracks.length}
      </small>
    </div>
  `;
}

function renderTracks() {
  if (state.view === "grid") return nothing;
  const tracks = getListedTracks();
  const index = Math.max(
    0,
    tracks.findIndex((track) => track.key === state.selectedKey),
  );
  const start = index - (index % PAGE_SIZE);
  const rows = repeat(tracks.slice(start, start + PAGE_SIZE), (track) => track.key, renderTrackRow);
  const emptyText = state.clip.tracks.length
    ? "No track matches."
    : "This clip has no tracks. O adds an object.";
  return html`
    ${renderFilters()} ${tracks.length > PAGE_SIZE ? renderPager(tracks, start) : nothing}
    <ol id="tracks">
      ${tracks.length ? rows : emptyText}
    </ol>
  `;
}

function renderClipRow({ index, name, track_count, unchecked_count, is_checked, reason }) {
  const classes = `${index === state.clip.index ? "current" : ""} ${is_checked ? "accepted" : ""}`;
  return html`
    <li class=${classes} @click=${createClickHandler(() => selectClip(index))}>
      <b>${name}</b>
      <small>${track_count ? `${unchecked_count} of ${track_count} to check` : "no tracks"}</small>
      <span class="flag">${reason}</span>
    </li>
  `;
}

const renderClips = () => html`
  <div class="bar filters">
    <input
      type="search"
      placeholder="Find a clip"
      aria-label="Find a clip"
      .value=${live(state.clipQuery)}
      @input=${(event) => (state.clipQuery = event.target.value)}
    />
    ${renderCommand("previousClip", { text: "Previous" })}${renderCommand("nextClip", { text: "Next" })}
  </div>
  <ol id="clips">
    ${getListedClips().map(renderClipRow)}
  </ol>
`;

function renderHistory() {
  const { history } = state.clip;
  const renderEntry = (entry) => html`
    <li
      class=${entry.is_undone ? "undone" : ""}
      @click=${createClickHandler(() => showEdit(entry))}
    >
      ${entry.message}
    </li>
  `;
  return html`
    <div class="bar">
      ${renderCommand("undo", { isDisabled: history.every((entry) => entry.is_undone) })}
      ${renderCommand("redo", { isDisabled: !history.some((entry) => entry.is_undone) })}
      <small>
        ${history.length ? "This clip's edits, latest first" : "This clip has no edits."}
      </small>
    </div>
    <ol id="history">
      ${history.toReversed().map(renderEntry)}
    </ol>
  `;
}

export const renderPanel = () =>
  ({ tracks: renderTracks, clips: renderClips, history: renderHistory })[state.panel]();
