import { findCommand } from "./commands.js";
import { dispatch } from "./dispatch.js";
import { isFrameLoading } from "./media/player.js";
import { state } from "./state.js";

function getKeyName(event) {
  const key =
    { " ": "Space" }[event.key] ?? (event.key.length === 1 ? event.key.toUpperCase() : event.key);
  if (event.ctrlKey || event.metaKey) return `Ctrl-${event.shiftKey ? "Shift-" : ""}${key}`;
  return event.shiftKey && key.length > 1 ? `Shift-${key}` : key;
}

export function handleKeyDown(event) {
  const { target } = event;
  if (document.querySelector("dialog[open]") || target.closest("#disconnected")) return;
  if (target.matches("[type=range]") && /^(Arrow|Home|End)/.test(event.key)) return;
  if (target.matches("input:is([type=search], [type=number]), select")) {
    if (["Escape", "Enter"].includes(event.key)) target.blur();
    return;
  }
  if (event.altKey && event.key.length > 1) return; // the browser's own shortcuts
  if (event.key === "Enter" && target.matches("button")) return;
  if (event.key === " ") {
    event.preventDefault();
    target.blur?.(); // or releasing Space would click the focused button
  }
  const key = getKeyName(event);
  if (!findCommand(key, { inAnyMode: true })) return;
  event.preventDefault();
  // A held key waits for each frame, so that none is skipped, and it never repeats an edit.
  if (event.repeat && (!findCommand(key)?.repeats || isFrameLoading())) return;
  dispatch(() => {
    const command = findCommand(key); // an earlier action may have changed the mode
    if (command) state.status = null;
    return command?.run();
  });
}
