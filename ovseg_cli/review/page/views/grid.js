// All tracks by class and probability, for deciding many at once.
import { openCard, selectCardRange, toggleCard, toggleCards } from "../actions/grid.js";
import { createClickHandler, dispatchUserAction } from "../dispatch.js";
import { state } from "../state.js";
import { getFlags, getListedTracks } from "../tracks.js";
import { guard, html, nothing, repeat } from "../vendor/index.js";
import { renderSpans } from "./timeline.js";
import { renderFilters } from "./filters.js";
import {
  getThumbnailFrame,
  getTrackClasses,
  renderThumbnails,
  renderTrackTitle,
} from "./track-parts.js";

function renderCard(track) {
  const classes = getTrackClasses(track);
  const flags = getFlags(track).filter(({ kind }) => kind !== "score"); // the card shows the score
  const flagText = flags.map((flag) => flag.text).join("; ");
  return guard(
    [track, classes],
    () => html`
      <li
        class=${classes}
        data-key=${track.key}
        .style="--color: ${track.color}"
        @click=${createClickHandler((event) => (event.shiftKey ? selectCardRange : toggleCard)(track.key))}
        @dblclick=${(event) => dispatchUserAction(() => openCard(track.key, getThumbnailFrame(event)))}
      >
        ${renderTrackTitle(track)}${renderThumbnails(track)}${renderSpans(track)}
        <span class="flag" title=${flagText}>${flagText}</span>
      </li>
    `,
  );
}

const renderClass = ([label, tracks]) => html`
  <section>
    <h2>
      ${label}
      <small>${tracks.length}</small>
      <button @click=${createClickHandler(() => toggleCards(tracks))}>Select all</button>
    </h2>
    <ol>
      ${repeat(tracks, (track) => track.key, renderCard)}
    </ol>
  </section>
`;

export function renderGrid() {
  if (state.view !== "grid") return nothing;
  const classes = [...Map.groupBy(getListedTracks(), (track) => track.label)];
  return html`
    ${renderFilters()}
    <div class="cards">${classes.length ? classes.map(renderClass) : "No track is listed."}</div>
  `;
}
