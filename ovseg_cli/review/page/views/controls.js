// Controls that several views use.
import { COMMANDS, isAvailable } from "../commands.js";
import { createClickHandler } from "../dispatch.js";
import { state } from "../state.js";
import { html, live, nothing } from "../vendor/index.js";
import { formatKey } from "./dialogs.js";

/** `text` replaces the command's label, and `icon` its key and label. */
export function renderCommand(name, { text, icon, isPressed, isDisabled = false } = {}) {
  const command = COMMANDS[name];
  const key = formatKey(command.keys[0]);
  return html`
    <button
      data-command=${name}
      title="${command.label} (${key})"
      aria-pressed=${isPressed ?? nothing}
      ?disabled=${isDisabled || !isAvailable(command)}
      @click=${createClickHandler(() => isAvailable(command) && command.run())}
    >
      ${
        icon ??
        html`
          <kbd>${key}</kbd>
          ${text ?? command.label}
        `
      }
    </button>
  `;
}

/** A menu for `state[name]`. `options` are [value, text]. */
export function renderSelect(name, label, options) {
  const selectOption = (event) => (state[name] = options[event.target.selectedIndex][0]);
  return html`
    <select id=${name} aria-label=${label} title=${label} @change=${selectOption}>
      ${options.map(
        ([value, text]) => html`
          <option .selected=${live(value === state[name])}>${text}</option>
        `,
      )}
    </select>
  `;
}

/** A slider for `state[name]`. */
export const renderSlider = (name, label, { min = 0, max, step }) => html`
  <input
    id=${name}
    type="range"
    aria-label=${label}
    title=${label}
    min=${min}
    max=${max}
    step=${step}
    .value=${live(String(state[name]))}
    @input=${(event) => (state[name] = event.target.valueAsNumber)}
  />
`;

export const renderFrameInput = (id, label, frame, onChange) => html`
  <input
    id=${id}
    type="number"
    aria-label=${label}
    min=${state.clip.first}
    max=${state.clip.last}
    step=${state.clip.step}
    .value=${String(frame)}
    @change=${({ target }) => (target.value === "" ? (target.value = frame) : onChange(target.valueAsNumber))}
  />
`;
