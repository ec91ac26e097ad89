// The settings' controls, built from the server's description of them.

import { byId, element } from "./page.js";

const OPEN = "Open a table, of up to 20 MB";
const widthsOf = (text) => String(text).split(",").filter(Boolean);

function offer(select, choices) {
  select.replaceChildren(...choices.map(([value, words]) => new Option(words, value)));
}

function widthsControl(control, change) {
  const group = element("div", { id: "layers", className: "wide widths", role: "group", ariaLabel: control.label });
  const now = () => [...group.querySelectorAll("input")].map((input) => input.value || "0");
  const set = (widths) => change({ layers: widths.slice(0, control.most_layers).join() });
  const less = element("button", { type: "button", ariaLabel: "Remove a layer", onclick: () => set(now().slice(0, -1)) }, "−");
  const more = element("button", { type: "button", ariaLabel: "Add a layer", onclick: () => set([...now(), now().at(-1) ?? 4]) }, "+");
  group.append(less, more);
  group.onchange = () => set(now());
  // Inputs that stay are kept, so that the keyboard's focus does too.
  group.show = (text) => {
    const widths = widthsOf(text).slice(0, control.most_layers);
    const inputs = [...group.querySelectorAll("input")];
    inputs.slice(widths.length).forEach((input) => input.remove());
    widths.forEach((width, depth) => {
      const properties = { type: "number", min: 1, max: control.most_units, ariaLabel: `Units in layer ${depth + 1}` };
      (inputs[depth] ?? group.appendChild(element("input", properties))).value = width;
    });
  };
  return group;
}

export function buildForm(controls, change) {
  for (const [name, control] of Object.entries(controls)) {
    if (!control.offered) {
      const words = element("span", { className: "wide" }, `${control.label}, and their units`);
      byId(control.group).append(words, widthsControl(control, change));
      continue;
    }
    const select = element("select", { id: name, onchange: () => change({ [name]: select.value }) });
    offer(select, Array.isArray(control.offered) ? control.offered.map((n) => [n, n]) : Object.entries(control.offered));
    byId(control.group).append(element("label", { htmlFor: name }, control.label), select);
  }
  byId("Data").append(byId("table-controls").content);
  for (const name of ["first", "second", "target"]) byId(name).onchange = () => change({ [name]: byId(name).value });
  byId("settings").onsubmit = (event) => event.preventDefault();
}

export function showColumns(columns) {
  const pairs = (names) => names.map((name) => [name, name]);
  offer(byId("first"), pairs(columns.numbers));
  offer(byId("second"), pairs(columns.numbers));
  offer(byId("target"), pairs(columns.targets));
}

export function showSettings(settings) {
  for (const select of byId("settings").querySelectorAll("select")) {
    const value = String(settings[select.id]);
    // An address or the advice may give a number that is not on offer.
    if (![...select.options].some((option) => option.value === value)) select.add(new Option(value, value));
    select.value = value;
  }
  byId("layers").show(settings.layers);
  const isTable = settings.data === "table";
  document.querySelectorAll(".column").forEach((part) => (part.hidden = !(isTable && settings.table)));
  byId("open").textContent = isTable && settings.table ? `${settings.table.split("/").at(-1)}: open another` : OPEN;
  byId("noise").disabled = isTable;
}
