// Every number of one step, as three tables.

import { element } from "./page.js";

const number = (value) => String(Number(value.toPrecision(4))).padStart(10);
const matrix = (rows) => (rows ? rows.map((row) => row.map(number).join(" ")).join("\n") : "");

function part(title, words, headings, lines) {
  const head = element("tr", {}, ...headings.map((text) => element("th", { scope: "col" }, text)));
  const rows = lines.map(([name, ...cells]) =>
    element("tr", {}, element("th", { scope: "row" }, name), ...cells.map((cell) => element("td", {}, matrix(cell)))),
  );
  return [element("h3", {}, title), element("p", {}, words), element("table", {}, head, ...rows)];
}

export function tablesOf({ passes, updates, loss, losses, drops }) {
  const backward = passes.filter(([, , gradient]) => gradient).reverse();
  return [
    ...part(
      "1. Forward",
      `Each line is computed from the one above. A Linear layer gives W x + b, with the weights in part 3. The loss is ${loss}.`,
      ["Layer", "Its output"],
      passes.map(([name, value]) => [name, value]),
    ),
    ...part(
      "2. Backward",
      "By the chain rule: through an activation, multiply by its slope; through a Linear layer, by its weights.",
      ["Layer", "∂ loss / ∂ its output"],
      backward.map(([name, , gradient]) => [name, gradient]),
    ),
    ...part(
      "3. Update",
      "A weight's gradient is its unit's number in part 2, times the value that it carries in part 1. Each line of a matrix " +
        "is one unit's. Plain SGD takes the rate times the gradient from the weight.",
      ["Parameter", "Before", "Gradient", "After"],
      updates,
    ),
    element("p", {}, `${drops ? "Dropout's mask is new at each step. With no unit dropped, this" : "This"} row's loss goes from ${number(losses[0])} to ${number(losses[1])}. The run itself is not changed.`),
  ];
}
