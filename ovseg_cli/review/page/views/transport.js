// The playback and view controls, and the signs on the stage.
import { SPEEDS, seekFrame } from "../actions/navigation.js";
import { state } from "../state.js";
import { formatTrackId, getSelectedTrack } from "../tracks.js";
import { html, nothing } from "../vendor/index.js";
import { renderCommand, renderFrameInput, renderSelect, renderSlider } from "./controls.js";

export const renderTransport = () => html`
  ${renderCommand("back", { icon: "‹" })}
  ${renderCommand("play", { icon: state.playUntil === null ? "Play" : "Pause" })}
  ${renderCommand("forward", { icon: "›" })}
  ${renderSelect(
    "speed",
    "Speed (< and >)",
    SPEEDS.map((speed) => [speed, `${speed}×`]),
  )}
  ${renderFrameInput("frame", "Frame", state.frame, seekFrame)}
  <small id="position">of ${state.clip.last} · ${(state.shown?.seconds ?? 0).toFixed(2)} s</small>
  ${renderCommand("fit")} ${renderCommand("follow", { isPressed: state.isFollowing })}
  ${renderCommand("outlines", { isPressed: state.showsOutlinesOnly })}
  ${renderCommand("hide", { isPressed: state.areMasksHidden })}
  ${renderSlider("opacity", "Mask opacity", { max: 1, step: 0.05 })}
`;

export function renderBadges() {
  const [{ shown, draft }, track] = [state, getSelectedTrack()];
  const isAbsent =
    shown?.index === state.frame &&
    track &&
    !draft &&
    !shown.masks.some((mask) => mask.key === track.key);
  const isElsewhere = shown && draft?.steps.length && draft.frame !== shown.index;
  const isLoading = shown?.index !== state.frame && !state.status?.isError;
  return html`
    ${
      state.areMasksHidden
        ? html`
            <span class="warning">Masks are hidden. H shows them.</span>
          `
        : nothing
    }
    ${
      isElsewhere
        ? html`
            <button class="warning" @click=${() => seekFrame(draft.frame)}>
              Your marks are on frame ${draft.frame}
            </button>
          `
        : nothing
    }
    ${
      isAbsent
        ? html`
            <span>${formatTrackId(track)} has no mask on this frame</span>
          `
        : nothing
    }
    ${
      isLoading
        ? html`
            <span class="loading">Loading frame ${state.frame}…</span>
          `
        : nothing
    }
  `;
}
