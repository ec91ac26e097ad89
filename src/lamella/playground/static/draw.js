// Drawing on the canvases. The numbers come ready from the server.

// Okabe and Ito's colours stay apart for the colour-blind. Each class also has a shape.
const COLOURS = [[230, 120, 0], [0, 114, 178], [0, 158, 115], [204, 121, 167], [60, 60, 60], [86, 180, 233]];
export const SHAPES = ["●", "▲", "■", "◆", "▼", "✚"];
const [ORANGE, BLUE] = COLOURS;
const INK = "#374151";
const CORNERS = [null, [3, 0], [4, 0.5], [4, 0], [3, 0.5]]; // A shape's corners, and how far it is turned.

const css = (colour) => `rgb(${colour.join()})`;
export const colourOf = (number) => css(COLOURS[number]);
export const short = (number) => (number === null ? "–" : String(Number(number.toPrecision(3))));
const brief = (number) => (number >= 0.01 && number < 1000 ? String(Number(number.toPrecision(2))) : number.toExponential(0));
const tint = (colour, strength) => colour.map((part) => 255 + (part - 255) * Math.min(strength, 1));
const signed = (value) => tint(value < 0 ? ORANGE : BLUE, Math.abs(value));

function begin(canvas, description) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  canvas.ariaLabel = description;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return [pen, width, height];
}

function write(pen, text, x, y, align = "center", room = undefined) {
  pen.fillStyle = INK;
  pen.textAlign = align;
  pen.fillText(text, x, y, room);
}

function stroke(pen, points, colour, width = 1, dashes = []) {
  pen.beginPath();
  points.forEach((point) => pen.lineTo(...point));
  Object.assign(pen, { strokeStyle: colour, lineWidth: width }).setLineDash(dashes);
  pen.stroke();
  pen.setLineDash([]);
}

function frame(pen, x, y, width, height, colour = "#9ca3af", thickness = 1) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: thickness }).strokeRect(x, y, width, height);
}

function paint(pen, pixels, x, y, width, height, smooth = true) {
  const side = Math.sqrt(pixels.length);
  const small = new OffscreenCanvas(side, side);
  const bytes = Uint8ClampedArray.from(pixels.flatMap((pixel) => [...pixel, 255]));
  small.getContext("2d").putImageData(new ImageData(bytes, side), 0, 0);
  pen.imageSmoothingEnabled = smooth;
  pen.drawImage(small, x, y, width, height);
}

function mark(pen, shape, x, y, colour) {
  pen.beginPath();
  if (shape === 5) {
    pen.rect(x - 4, y - 1.3, 8, 2.6);
    pen.rect(x - 1.3, y - 4, 2.6, 8);
  } else if (CORNERS[shape]) {
    const [count, turn] = CORNERS[shape];
    for (let corner = 0; corner <= count; corner++) {
      const angle = (2 * Math.PI * (corner + turn)) / count;
      pen.lineTo(x + 4.5 * Math.sin(angle), y - 4.5 * Math.cos(angle));
    }
  } else {
    pen.arc(x, y, 3.2, 0, 2 * Math.PI);
  }
  Object.assign(pen, { fillStyle: colour, strokeStyle: shape < 0 ? INK : "white", lineWidth: 1 });
  pen.stroke();
  pen.fill();
}

function drawDigits(pen, width, height, scene, prediction) {
  const across = 8;
  const cell = width / across;
  const pitch = height / (scene.images.length / across);
  const size = Math.min(cell - 5, pitch - 20);
  scene.images.forEach((image, number) => {
    const [x, y] = [(number % across) * cell + (cell - size) / 2, Math.floor(number / across) * pitch + 3];
    const isWrong = prediction.classes[number] !== scene.labels[number];
    paint(pen, image.map((shade) => tint([0, 0, 0], shade)), x, y, size, size, false);
    frame(pen, x, y, size, size, isWrong ? css(ORANGE) : "#d1d5db", isWrong ? 3 : 1);
    write(pen, `${prediction.classes[number]}${isWrong ? " ✗" : ""}`, x + size / 2, y + size + 10);
  });
}

// Where two neighbouring pixels differ in class, a line goes between them.
function drawBoundary(pen, classes, place) {
  const side = Math.sqrt(classes.length);
  const corner = (column, row) => place(column / side, 1 - row / side);
  classes.forEach((own, at) => {
    const [column, row] = [at % side, Math.floor(at / side)];
    if (column && own !== classes[at - 1]) stroke(pen, [corner(column, row), corner(column, row + 1)], INK);
    if (row && own !== classes[at - side]) stroke(pen, [corner(column, row), corner(column + 1, row)], INK);
  });
}

export function drawOutput(canvas, scene, prediction, part) {
  const [pen, fullWidth, fullHeight] = begin(canvas, `The network's output, with the ${part} rows.`);
  if (scene.view === "digits") return drawDigits(pen, fullWidth, fullHeight, scene, prediction);
  const height = fullHeight - 20;
  const width = scene.view === "plane" ? Math.min(fullWidth - 22, 1.25 * height) : fullWidth - 22;
  const left = 10 + (fullWidth - width) / 2;
  const place = (x, y) => [left + x * width, 1 + (1 - y) * height];
  const shade = (share) => signed(2 * share - 1);
  pen.save();
  pen.rect(left, 1, width, height);
  pen.clip();
  if (prediction.classes) {
    const pixels = prediction.classes.map((own, at) => tint(COLOURS[own], 0.45 * prediction.sureness[at]));
    paint(pen, pixels, left, 1, width, height);
    drawBoundary(pen, prediction.classes, place);
    scene[part].forEach(([x, y, own]) => mark(pen, own, ...place(x, y), colourOf(own)));
  } else if (scene.view === "plane") {
    paint(pen, prediction.values.map(shade), left, 1, width, height);
    scene[part].forEach(([x, y, value]) => mark(pen, -1, ...place(x, y), css(shade(value))));
  } else {
    scene[part].forEach(([x, y]) => mark(pen, 0, ...place(x, y), css(ORANGE)));
    const { values } = prediction;
    stroke(pen, values.map((y, at) => place((at + 0.5) / values.length, y)), css(BLUE), 3);
  }
  pen.restore();
  frame(pen, left, 1, width, height);
  const label = ([name, low, high], length) => {
    const digits = 3 + Math.max(0, Math.floor(Math.log10(Math.abs(high) / (high - low)))); // 2012.6 is not 2010.
    const end = (value) => Number(value.toPrecision(Math.min(digits, 12)));
    write(pen, end(low), 0, 0, "left");
    write(pen, name.slice(0, 40), length / 2, 0, "center", length / 2);
    write(pen, end(high), length, 0, "right");
  };
  pen.translate(left, height + 12);
  label(scene.axes[0], width);
  pen.translate(-10, -11);
  pen.rotate(-Math.PI / 2);
  label(scene.axes[1], height);
}

export function drawNetwork(canvas, scene, layers) {
  const [pen, width, height] = begin(canvas, `A network with layers of ${layers.map((l) => l.width).join(", ")} units.`);
  const tallest = Math.max(...layers.map((layer) => layer.units.length), 4);
  const pitch = (height - 16) / tallest;
  const size = Math.min(pitch - 5, 56, (0.55 * width) / layers.length);
  const centre = (depth, unit) => [
    16 + size / 2 + (depth * (width - size - 32)) / (layers.length - 1),
    (height - 16) / 2 + pitch * (unit - (layers[depth].units.length - 1) / 2),
  ];
  layers.forEach((layer, depth) => {
    layer.weights?.forEach((row, unit) => row.forEach((weight, source) => {
      const [[x0, y0], [x1, y1]] = [centre(depth - 1, source), centre(depth, unit)];
      const colour = `rgba(${(weight < 0 ? ORANGE : BLUE).join()}, 0.6)`;
      const thickness = Math.min(0.2 + 1.4 * Math.abs(weight), 5);
      stroke(pen, [[x0 + size / 2, y0], [x1 - size / 2, y1]], colour, thickness, weight < 0 ? [5, 3] : []);
    }));
    layer.units.forEach((values, unit) => {
      const [x, y] = centre(depth, unit).map((middle) => middle - size / 2);
      if (scene.view === "curve") {
        const points = values.map((value, at) => [x + (size * at) / (values.length - 1), y + size * (0.5 - 0.42 * value)]);
        stroke(pen, points, css(BLUE), 2);
      } else {
        paint(pen, values.map(signed), x, y, size, size, scene.view === "plane");
      }
      frame(pen, x, y, size, size, "#6b7280");
    });
    const count = depth && layer.units.length < layer.width ? `${layer.units.length} of ${layer.width}` : layer.width;
    const role = depth === 0 ? " in" : depth === layers.length - 1 ? " out" : layer.linked ? " + link" : "";
    write(pen, `${count}${role}`, centre(depth, 0)[0], height - 7, "center", width / layers.length - 4);
  });
}

// From a positive number to a height, on a scale of logarithms, with its ends written at the left.
function logarithmicAxis(pen, low, high, top, bottom) {
  write(pen, brief(high), 34, top, "right");
  write(pen, brief(low), 34, bottom, "right");
  const span = Math.log(high / low) || 1;
  return (value) => bottom - ((bottom - top) * Math.log(Math.max(value, low) / low)) / span;
}

export function drawLoss(canvas, curves, hasDiverged) {
  const [pen, width, height] = begin(canvas, "The training and the validation loss by epoch.");
  const words = hasDiverged ? "The loss was not finite in the first epoch." : "Press Play, or Step for one epoch.";
  if (!curves.length) return write(pen, words, width / 2, height / 2);
  const losses = curves.flatMap(([, ...both]) => both.map((loss) => Math.max(loss, 1e-6)));
  const high = Math.max(...losses);
  const bottom = height - 18;
  const heightOf = logarithmicAxis(pen, Math.min(...losses, high / 3), high, 7, bottom);
  const last = curves.at(-1)[0];
  const across = (epoch) => 40 + ((width - 42) * (epoch - 1)) / Math.max(last - 1, 1);
  stroke(pen, [[39, 5], [39, bottom], [width, bottom]], "#9ca3af");
  write(pen, `epoch ${last}`, width, height - 7, "right");
  [["training", BLUE, []], ["validation", ORANGE, [5, 3]]].forEach(([name, colour, dashes], number) => {
    const points = curves.map((record) => [across(record[0]), heightOf(record[1 + number])]);
    stroke(pen, points, css(colour), 2, dashes);
    mark(pen, number ? 0 : 1, ...points.at(-1), css(colour));
    stroke(pen, [[40 + 76 * number, height - 7], [58 + 76 * number, height - 7]], css(colour), 2, dashes);
    write(pen, name, 62 + 76 * number, height - 7, "left");
  });
}

export function drawGradients(canvas, sizes) {
  const [pen, width, height] = begin(canvas, `From the first layer to the last: ${sizes.map(short).join(", ")}.`);
  if (!sizes.length) return;
  const finite = sizes.filter((size) => size > 0);
  const high = 10 ** Math.ceil(Math.log10(Math.max(...finite, 1)));
  const low = 10 ** Math.floor(Math.log10(Math.min(...finite, 1e-3)) - 0.3);
  const bottom = height - 18;
  const heightOf = logarithmicAxis(pen, low, high, 14, bottom);
  const pitch = (width - 40) / sizes.length;
  stroke(pen, [[39, 12], [39, bottom], [width, bottom]], "#9ca3af");
  sizes.forEach((size, depth) => {
    const [middle, top] = [40 + pitch * (depth + 0.5), heightOf(size ?? high)];
    const thickness = Math.min(0.7 * pitch, 36);
    pen.fillStyle = css(BLUE);
    pen.fillRect(middle - thickness / 2, top, thickness, bottom - top);
    if (pitch > 34 || size === null) write(pen, size === null ? "∞" : size && brief(size), middle, top - 7);
    write(pen, depth === sizes.length - 1 ? "out" : depth + 1, middle, height - 7);
  });
}
