import { discardPendingActions } from "../dispatch.js";
import { state } from "../state.js";
import { html, live, render } from "../vendor/index.js";

const KEY_SYMBOLS = {
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Escape: "Esc",
};

export const formatKey = (key) => key.replace(/Arrow\w+|Escape/, (name) => KEY_SYMBOLS[name]);

/** Resolve to the value of the button that closed the dialog, or to "" after Esc. */
function showDialog(template) {
  const dialog = document.getElementById("dialog");
  discardPendingActions(); // letters typed ahead for the dialog must not run as commands
  render(
    html`
      <form method="dialog">${template}</form>
    `,
    dialog,
  );
  dialog.returnValue = "";
  dialog.showModal();
  dialog.querySelector("input")?.select();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

/** Resolve to a class name, old or new, or to "" if the user cancels. */
export async function askForClass(question, defaultLabel = "") {
  const { classes } = state.clip;
  const choice = await showDialog(html`
    <label>
      ${question}
      <input id="class-name" list="class-names" autocomplete="off" .value=${live(defaultLabel)} />
    </label>
    <datalist id="class-names">
      ${classes.map(
        (name) => html`
          <option value=${name}></option>
        `,
      )}
    </datalist>
    <div class="bar">
      <button value="typed">OK</button>
      ${classes.slice(0, 12).map(
        (name, index) => html`
          <button value=${index}>${name}</button>
        `,
      )}
    </div>
  `);
  return choice === "typed"
    ? document.getElementById("class-name").value.trim()
    : (classes[choice] ?? "");
}

export function showHelp(sections) {
  const renderRow = ([keys, label]) => html`
    <dt><kbd>${formatKey(keys[0])}</kbd></dt>
    <dd>${label}</dd>
  `;
  const renderSection = ([title, commands]) => html`
    <section>
      <h2>${title}</h2>
      <dl>${Object.values(commands).map(renderRow)}</dl>
    </section>
  `;
  return showDialog(html`
    <div class="help">${Object.entries(sections).map(renderSection)}</div>
    <p>The wheel zooms, and a drag pans. While drawing, Ctrl-drag or the middle button pans.</p>
    <button>Close</button>
  `);
}
