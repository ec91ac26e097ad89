// The page's state: the settings, which live in the address, and one run on the server.

import { tablesOf } from "./by_hand.js";
import { SHAPES, colourOf, drawGradients, drawLoss, drawNetwork, drawOutput, short } from "./draw.js";
import { buildForm, showColumns, showSettings } from "./form.js";
import { ask, byId, element } from "./page.js";

const FRAME_MILLISECONDS = 60;
const form = await ask("/form");
let settings = {};
let run = null; // its key, its scene and its latest frame
let starts = 0; // An answer that belongs to an earlier start is dropped.
let isPlaying = false;

// Showing

function showError(error) {
  byId("error").hidden = !error;
  byId("error").textContent = error?.message ?? "";
}

function setPlaying(playing) {
  isPlaying = playing;
  byId("play").textContent = playing ? "Pause" : run?.frame.over ? "Replay" : "Play";
}

function showLegend({ view, classes, axes, rows }) {
  const titles = { digits: "Validation digits, as it reads them", curve: "The fitted curve" };
  byId("output-title").textContent = titles[view] ?? (classes.length ? "The decision boundary" : "The fitted surface");
  byId("held-out").parentElement.hidden = view === "digits";
  const entry = (shape, colour, words) => {
    const symbol = element("b", {}, shape);
    symbol.style.color = colourOf(colour);
    return element("span", {}, symbol, ` ${words.slice(0, 40)}`);
  };
  let entries = [];
  if (view === "plane" && classes.length) entries = classes.map((name, at) => entry(SHAPES[at], at, name));
  else if (view === "plane") entries = [axes[2][0].slice(0, 40), ...[0, 1].map((end) => entry("■", end, short(axes[2][1 + end])))];
  byId("legend").replaceChildren(...entries, element("span", {}, `${rows} training rows`));
}

// A finding keeps its paragraph from frame to frame, so that its button can be clicked and can keep the focus.
function showFindings(findings) {
  const panel = byId("findings");
  if (!findings?.length) return panel.replaceChildren(findings ? "Nothing is wrong." : "It is too early to say.");
  if (String(findings.map(({ title }) => title)) !== String([...panel.querySelectorAll("b")].map((b) => b.textContent))) {
    const parts = (title) => [element("b", {}, title), element("button", {}, "Apply the advice"), element("span")];
    panel.replaceChildren(...findings.map(({ title }) => element("p", {}, ...parts(title))));
  }
  findings.forEach(({ text, changes }, at) => {
    const [, button, words] = panel.children[at].children;
    button.hidden = !Object.keys(changes).length;
    button.onclick = () => changeAndPlay(changes);
    words.textContent = ` ${text}`;
  });
}

function showFrame() {
  if (!run) return;
  const { scene, frame } = run;
  const { loss, validation_loss, validation_accuracy } = frame.figures;
  const right = validation_accuracy === null ? "" : `, ${(100 * validation_accuracy).toFixed(1)}% right on validation`;
  const figures = frame.epoch ? `training ${short(loss)}; validation ${short(validation_loss)}` : "";
  const state = frame.diverged ? `Diverged in epoch ${frame.diverged}` : `Epoch ${frame.epoch} of ${settings.epochs}`;
  byId("status").textContent = state + right;
  byId("figures").textContent = figures;
  byId("step").ariaDisabled = frame.over;
  if (frame.over || !isPlaying) byId("announcement").textContent = `${state}${right}. Loss: ${figures}`;
  drawOutput(byId("output"), scene, frame.prediction, byId("held-out").checked ? "validation" : "training");
  drawNetwork(byId("network"), scene, frame.layers);
  drawLoss(byId("loss"), frame.curves, frame.diverged);
  drawGradients(byId("gradients"), frame.gradients);
  showFindings(frame.findings);
}

function showLesson() {
  const lesson = Object.hasOwn(form.lessons, settings.lesson) && form.lessons[settings.lesson];
  byId("lessons").value = lesson ? settings.lesson : "";
  byId("lesson").hidden = !lesson;
  if (!lesson) return;
  const isTried = Object.entries(lesson.change).every(([name, value]) => String(settings[name]) === String(value));
  byId("lesson-text").textContent = lesson.text;
  byId("try").textContent = isTried ? "Back to the start" : lesson.then;
  byId("try").onclick = () => changeAndPlay({ ...form.defaults, ...lesson.settings, ...(isTried ? {} : lesson.change) });
}

// Running

function close(finished) {
  if (finished) navigator.sendBeacon(`/runs/${finished.run}/close`);
}

async function start() {
  const number = ++starts;
  close(run);
  run = null;
  try {
    if (settings.data === "table") showColumns(await ask(`/tables?${new URLSearchParams({ table: settings.table })}`));
    showSettings(settings);
    const started = await ask("/runs", settings);
    if (number !== starts) return close(started);
    run = started;
    showError(null);
    showLegend(run.scene);
    showFrame();
  } catch (error) {
    if (number !== starts) return;
    showError(error);
  }
  document.querySelector("main").classList.toggle("stale", !run);
  setPlaying(isPlaying && run !== null);
  if (isPlaying) play();
}

async function advance(how) {
  const current = run;
  try {
    current.frame = await ask(`/runs/${current.run}/${how}`, {});
  } catch (error) {
    if (current !== run) return;
    showError(error);
    setPlaying(false);
  }
  if (current !== run) return;
  setPlaying(isPlaying && !run.frame.over);
  showFrame();
}

async function play() {
  const current = run;
  if (current.isLooping) return;
  current.isLooping = true;
  while (isPlaying && current === run) {
    await Promise.all([advance("play"), new Promise((resolve) => setTimeout(resolve, FRAME_MILLISECONDS))]);
  }
  current.isLooping = false;
}

// Each change starts the run again from the same seed, so that two runs differ in nothing else.
function change(changes) {
  // After a run that has ended, the next one plays at once.
  if (run?.frame.over) setPlaying(true);
  settings = { ...settings, ...changes };
  const unusual = Object.entries(settings).filter(([name, value]) => String(value) !== String(form.defaults[name] ?? ""));
  history.replaceState(null, "", `#${new URLSearchParams(unusual)}`);
  showSettings(settings);
  showLesson();
  return start();
}

function changeAndPlay(changes) {
  setPlaying(true);
  return change(changes);
}

function fromTheAddress() {
  settings = { ...form.defaults, lesson: "" };
  change(Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
}

async function openTable() {
  const [file] = byId("file").files;
  if (!file) return;
  try {
    if (file.size > form.most_bytes) throw new Error(`The playground opens files of up to ${form.most_bytes / 2 ** 20} MB.`);
    const { table } = await ask(`/tables?${new URLSearchParams({ name: file.name })}`, file);
    const { numbers, targets, classes } = await ask(`/tables?${new URLSearchParams({ table })}`);
    const leavesTwoInputs = (name) => numbers.filter((other) => other !== name).length > 1;
    const target = classes.findLast(leavesTwoInputs) ?? targets.findLast(leavesTwoInputs);
    const inputs = numbers.filter((name) => name !== target);
    const [first, second] = [...inputs.filter((name) => !classes.includes(name)), ...inputs.filter((name) => classes.includes(name))];
    await change({ data: "table", table, first, second, target, lesson: "", rows: 1000 });
  } catch (error) {
    showError(error);
  }
  byId("file").value = "";
}

async function showByHand() {
  const shown = await ask(`/runs/${run.run}/by-hand?row=${byId("row").valueAsNumber}`).then(tablesOf, (error) => [
    element("p", { role: "alert" }, error.message),
  ]);
  byId("hand-numbers").replaceChildren(...shown);
}

async function showProgram() {
  byId("program-link").href = `/runs/${run.run}/playground.py`;
  byId("model-link").href = `/runs/${run.run}/playground.lamella`;
  byId("program").textContent = await ask(byId("program-link").href).catch((error) => error.message);
}

const opening = (dialog, show) => async () => {
  if (!run) return;
  setPlaying(false);
  await show();
  byId(dialog).showModal();
};

buildForm(form.controls, change);
for (const [name, { title }] of Object.entries(form.lessons)) byId("lessons").add(new Option(title, name));
byId("lessons").onchange = ({ target: { value } }) =>
  value ? changeAndPlay({ ...form.defaults, ...form.lessons[value].settings, lesson: value }) : change({ lesson: "" });
byId("play").onclick = () => {
  setPlaying(!isPlaying);
  if (isPlaying) run && !run.frame.over ? play() : start();
};
byId("step").onclick = () => {
  setPlaying(false);
  if (run) advance("step");
};
byId("reset").onclick = () => {
  setPlaying(false);
  start();
};
byId("open").onclick = () => byId("file").click();
byId("file").onchange = openTable;
byId("held-out").onchange = showFrame;
byId("show-hand").onclick = opening("hand", showByHand);
byId("show-program").onclick = opening("away", showProgram);
byId("row").oninput = showByHand;
byId("row").onkeydown = (event) => event.key !== "Enter"; // Enter would close the dialogue.
new ResizeObserver(showFrame).observe(byId("network"));
addEventListener("hashchange", fromTheAddress);
addEventListener("pagehide", () => close(run));
addEventListener("pageshow", (event) => event.persisted && start());
fromTheAddress();
