import { formatFragment } from "../location.js";
import { state } from "../state.js";
import { html, nothing } from "../vendor/index.js";
import { renderCommand } from "./controls.js";

const PANELS = { tracks: "Tracks", clips: "Clips", history: "History" };

function renderProgress() {
  const { track_count, unchecked_count, is_checked } = state.clip.summary;
  const remaining = track_count
    ? `${unchecked_count} of ${track_count} to check`
    : "No tracks. A marks the clip as checked.";
  if (!is_checked)
    return html`
      <span id="progress">${remaining}</span>
    `;
  const clipCount = state.clips.filter((clip) => !clip.is_checked).length;
  const next = clipCount
    ? `N opens the next clip (${clipCount} left).`
    : "`ovseg export` refreshes the exports.";
  return html`
    <span id="progress" class="done">
      All ${clipCount ? "of this clip " : ""}is checked. ${next}
    </span>
  `;
}

function openAddress(event) {
  event.preventDefault();
  location.assign(
    event.target.elements.address.value.trim().split("#")[0] + (state.clip ? formatFragment() : ""),
  );
}

const renderDisconnection = () => html`
  <form id="disconnected" role="alert" @submit=${openAddress}>
    The server has stopped. Every edit in History is saved. Run
    <code>ovseg review</code>
    again, and paste its address to continue at this frame:
    <input
      name="address"
      type="url"
      required
      pattern="http://(127[.]0[.]0[.]1|localhost):[0-9]+/.*"
      aria-label="New address"
    />
    <button>Continue</button>
  </form>
`;

export const renderHeader = () => html`
  <h1 id="title" title=${state.clip.name}>${state.clip.name}</h1>
  ${renderProgress()}
  <nav class="bar">
    ${renderCommand("grid", { isPressed: state.view === "grid" })}
    ${Object.entries(PANELS).map(
      ([panel, text]) => html`
        <button
          data-panel=${panel}
          aria-pressed=${state.panel === panel}
          @click=${() => (state.panel = panel)}
        >
          ${text}
        </button>
      `,
    )}
    ${renderCommand("help", { icon: "?" })}
  </nav>
  ${state.isDisconnected ? renderDisconnection() : nothing}
`;
