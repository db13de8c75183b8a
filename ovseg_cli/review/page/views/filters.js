// The controls that choose which tracks are listed.
import { pickTrack } from "../actions/edits.js";
import { dispatchUserAction } from "../dispatch.js";
import { state } from "../state.js";
import { FILTERS, SORT_ORDERS, getListedTracks, getShownCandidates } from "../tracks.js";
import { html, live, nothing } from "../vendor/index.js";
import { renderCommand, renderSelect, renderSlider } from "./controls.js";

const listOptions = (table) => Object.entries(table).map(([name, { label }]) => [name, label]);

/** Enter picks the first match. An id needs no filter afterwards, so its query is cleared. */
function handleSearchKey(event) {
  const [match] = getListedTracks();
  if (event.key !== "Enter" || !match) return;
  dispatchUserAction(() => {
    if (/^#?c?\d+$/.test(state.trackQuery.trim())) state.trackQuery = "";
    return pickTrack(match.key);
  });
}

function renderThreshold() {
  const max = Math.max(state.clip.threshold, state.candidates[0]?.score ?? 0);
  return html`
    ${renderSlider("minCandidateScore", "Lowest probability shown", { max, step: 0.01 })}
    <small id="candidate-count">
      ${getShownCandidates().length} from ${state.minCandidateScore.toFixed(2)}
    </small>
  `;
}

export const renderFilters = () => html`
  <div class="bar filters">
    <input
      id="track-search"
      type="search"
      placeholder="Id, class"
      aria-label="Find a track by id or class"
      .value=${live(state.trackQuery)}
      @input=${(event) => (state.trackQuery = event.target.value)}
      @keydown=${handleSearchKey}
    />
    ${renderSelect("filter", "Filter", listOptions(FILTERS))}
    ${state.view === "grid" ? nothing : renderSelect("sort", "Sort order", listOptions(SORT_ORDERS))}
    ${
      state.clip.has_candidates
        ? html`
            <span class="bar threshold">
              ${renderCommand("candidates", { isPressed: state.showsCandidates })}
              ${
                state.showsCandidates
                  ? renderThreshold()
                  : html`
                      <small>under the threshold</small>
                    `
              }
            </span>
          `
        : nothing
    }
  </div>
`;
