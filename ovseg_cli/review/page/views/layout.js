// Binds each region of index.html to the template that fills it.
import { getMode, state } from "../state.js";
import { effect, nothing, render } from "../vendor/index.js";
import { renderActions, renderStatus } from "./actions.js";
import { renderGrid } from "./grid.js";
import { renderHeader } from "./header.js";
import { renderPanel } from "./panel.js";
import { renderTimeline } from "./timeline.js";
import { renderBadges, renderTransport } from "./transport.js";

const TEMPLATES = {
  header: renderHeader,
  badges: renderBadges,
  timeline: renderTimeline,
  transport: renderTransport,
  grid: renderGrid,
  actions: renderActions,
  panel: renderPanel,
};

export function mountViews() {
  for (const [id, template] of Object.entries(TEMPLATES)) {
    effect(() => void render(state.clip ? template() : nothing, document.getElementById(id)));
  }
  effect(() => void render(renderStatus(), document.getElementById("status")));
  effect(
    () =>
      void Object.assign(document.body.dataset, {
        view: state.view,
        panel: state.panel,
        mode: getMode(),
      }),
  );
  effect(() => void (state.clip && (document.title = `${state.clip.name} · ovseg review`)));
  effect(() => {
    void [state.selectedKey, state.clip, state.view, state.panel]; // the effect's dependencies
    queueMicrotask(() => {
      for (const element of document.querySelectorAll(".current"))
        element.scrollIntoView({ block: "nearest" });
    });
  });

  // A control that kept the focus after a click would take the keys that are meant for commands.
  addEventListener("mousedown", (event) => {
    if (!event.target.closest("button") || event.target.closest("dialog")) return;
    event.preventDefault();
    document.activeElement.blur();
  });
  addEventListener(
    "pointerup",
    (event) => event.target.matches("[type=range]") && event.target.blur(),
  );
  addEventListener("change", (event) => event.target.matches("select") && event.target.blur());
}
