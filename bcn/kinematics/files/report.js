"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { summary, time } = data;
const last = time.length - 1;
const videoBase64 = byId("mp4").textContent;
const video = videoBase64 ? byId("video") : createTimer(time[last] - time[0]), slider = byId("slider");
const SIDES = { left: "#0072c6", right: "#d95f00", centre: "#00875a" };
const MARGIN = { left: 36, bottom: 18 };
let row = 0;
let charted = [time[0], time[last]];

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

/** Create a playback clock with the members of a video element that this page uses. */
function createTimer(durationSeconds) {
  const timer = { currentTime: 0, playbackRate: 1, paused: true };
  let previousMs, requestId;
  function advanceTime() {
    const nowMs = performance.now();
    timer.currentTime += (timer.playbackRate * (nowMs - previousMs)) / 1000;
    previousMs = nowMs;
    if (timer.currentTime > durationSeconds + 0.005) timer.pause();
    else requestId = requestAnimationFrame(advanceTime);
  }
  timer.play = () => {
    [timer.paused, previousMs] = [false, performance.now()];
    requestId = requestAnimationFrame(advanceTime);
    timer.onplay();
  };
  timer.pause = () => {
    timer.paused = true;
    cancelAnimationFrame(requestId);
    timer.onpause();
  };
  return timer;
}

const spoken = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
const degrees = (value) => (value === null ? "–" : `${Math.round(value)}°`.replace("-", "−"));

/** The last row at or before a time. */
function rowAt(seconds) {
  let low = 0, high = last;
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (time[middle] <= seconds) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** A cleared canvas's context, in CSS pixels, with its width and height. */
function fresh(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.lineCap = pen.lineJoin = "round";
  return [pen, width, height];
}

function trace(pen, points) {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
}

function line(pen, points, colour, width = 1) {
  trace(pen, points);
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  pen.stroke();
}

/** A joint's coordinates in a flat row, or null if it is unseen. */
function joint(flat, index, size) {
  return flat[size * index] === null ? null : flat.slice(size * index, size * (index + 1));
}

// The video, with the fitted skeleton over it.

function drawOverlay() {
  const [pen, width, height] = fresh(byId("overlay"));
  const [across, down] = data.size;
  const scale = Math.min(width / across, height / down);
  const place = ([x, y]) => [width / 2 + scale * (x - across / 2), height / 2 + scale * (y - down / 2)];
  for (const [parent, child, colour] of data.bones) {
    const ends = [parent, child].map((index) => joint(data.points[row], index, 2));
    if (ends.every(Boolean)) line(pen, ends.map(place), colour, 2);
  }
}

// The 3D view, which follows the person.

const orbit = { heading: Math.atan2(data.view[0], data.view[2]) + 0.5, pitch: 0.25 };
let focus = [0, 0];

function drawWorld() {
  const [pen, width, height] = fresh(byId("world"));
  const joints = data.joints[row];
  const anchor = joint(joints, 0, 3) ?? joint(joints, 8, 3);
  if (anchor) focus = [anchor[0], anchor[2]];
  const tall = 1000 * summary.height_m, distance = 3.5 * tall;
  const zoom = Math.min(height / 1.55, width / 0.95) / tall;
  const { sin, cos } = Math, { heading, pitch } = orbit;
  const project = ([x, y, z]) => {
    [x, y, z] = [x - focus[0], y - 0.5 * tall, z - focus[1]];
    const right = z * sin(heading) - x * cos(heading), ahead = x * sin(heading) + z * cos(heading);
    const depth = Math.max(distance + ahead * cos(pitch) - y * sin(pitch), 0.1 * distance);
    const scale = (zoom * distance) / depth;
    return [width / 2 + scale * right, height / 2 - scale * (y * cos(pitch) + ahead * sin(pitch)), depth];
  };
  const [x, z] = focus.map((mm) => 500 * Math.round(mm / 500));
  for (let step = -2000; step <= 2000; step += 500) {
    line(pen, [[x + step, 0, z - 2000], [x + step, 0, z + 2000]].map(project), "#303a48");
    line(pen, [[x - 2000, 0, z + step], [x + 2000, 0, z + step]].map(project), "#303a48");
  }
  if (data.hasPath) {
    const trail = data.joints.slice(rowAt(time[row] - 4), row + 1).filter((flat) => flat[0] !== null);
    line(pen, trail.map((flat) => project([flat[0], 0, flat[2]])), "#8b98aa", 1.5);
  }
  const bones = data.bones
    .map(([parent, child, colour]) => ({ ends: [parent, child].map((i) => joint(joints, i, 3)), colour }))
    .filter(({ ends }) => ends.every(Boolean));
  for (const { ends } of bones) line(pen, ends.map(([x, , z]) => project([x, 0, z])), "#05080c", 5);
  data.ankles.forEach((index, foot) => {
    if (!data.planted[row][foot]) return;
    const [x, , z] = joint(joints, index, 3);
    const ring = Array.from({ length: 25 }, (_, i) => (i * Math.PI) / 12);
    line(pen, ring.map((turn) => project([x + 80 * cos(turn), 0, z + 80 * sin(turn)])), "#e8edf4", 1.5);
  });
  bones
    .map(({ ends, colour }) => ({ ends: ends.map(project), colour }))
    .sort((a, b) => b.ends[0][2] + b.ends[1][2] - a.ends[0][2] - a.ends[1][2])
    .forEach(({ ends, colour }) => line(pen, ends, colour, 5));
}

// A chart for each kind of angle, with both sides.

const charts = [];
for (const [name, [value, low, high]] of Object.entries(data.angles)) {
  const [, side = "centre", kind] = name.match(/^(?:(left|right)_)?(.*)$/);
  if (charts.at(-1)?.kind !== kind) {
    const section = add(byId("charts"), "section");
    add(section, "h2", { textContent: spoken(kind) });
    const readouts = add(section, "div", { className: "readout" });
    const plot = add(section, "div", { className: "plot" });
    const canvas = add(plot, "canvas"), cursor = add(plot, "div", { className: "cursor" });
    charts.push({ kind, readouts, canvas, cursor, curves: [] });
    plot.onpointerdown = plot.onpointermove = (event) => {
      const share = (event.offsetX - MARGIN.left) / (plot.clientWidth - MARGIN.left);
      if (event.buttons && share >= 0) seek(rowAt(charted[0] + share * (charted[1] - charted[0])));
    };
  }
  const readout = add(charts.at(-1).readouts, "span", { id: name });
  readout.style.color = SIDES[side];
  charts.at(-1).curves.push({ side, value, low, high, readout });
}

/** Round numbers between two values, at most `most` of them. */
function ticks(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = [1, 2, 5, 10].map((n) => n * power).find((step) => (high - low) / step <= most);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => +((first + i) * step).toFixed(3));
}

/** The unbroken runs of charted rows for which `holds` is true. */
function runs(holds) {
  const found = [[]];
  for (let i = rowAt(charted[0]), end = rowAt(charted[1]); i <= end; i++) {
    if (holds(i)) found.at(-1).push(i);
    else if (found.at(-1).length) found.push([]);
  }
  return found.filter((run) => run.length);
}

const chartX = (seconds, width) =>
  MARGIN.left + ((width - MARGIN.left - 1) * (seconds - charted[0])) / (charted[1] - charted[0]);

function drawChart({ canvas, curves }) {
  const [pen, width, height] = fresh(canvas);
  pen.font = "11px system-ui, sans-serif";
  pen.fillStyle = "#5a6473";
  if (curves.every(({ value }) => value.every((angle) => angle === null))) {
    pen.fillText("Its joints are not in the picture.", MARGIN.left + 8, height / 2);
    return;
  }
  const least = curves.flatMap(({ low }) => low).reduce((a, b) => Math.min(a, b ?? a), -5);
  const most = curves.flatMap(({ high }) => high).reduce((a, b) => Math.max(a, b ?? a), 5);
  const floor = height - MARGIN.bottom;
  const y = (angle) => 6 + ((floor - 6) * (most - angle)) / (most - least);
  const curve = (run, angles) => run.map((i) => [chartX(time[i], width), y(angles[i])]);
  pen.textAlign = "right";
  for (const angle of ticks(least, most, 5)) {
    line(pen, [[MARGIN.left, y(angle)], [width, y(angle)]], angle ? "#e6e8ec" : "#aab1bc");
    pen.fillText(degrees(angle), MARGIN.left - 4, y(angle) + 4);
  }
  pen.textAlign = "center";
  for (const seconds of ticks(...charted, 6)) {
    pen.fillText(`${seconds} s`, Math.min(chartX(seconds, width), width - 16), height - 4);
  }
  pen.fillStyle = "#0002";
  for (const run of runs((i) => data.bridged[i])) {
    const [start, end] = [run[0], run.at(-1)].map((i) => chartX(time[i], width));
    pen.fillRect(start - 1, 0, end - start + 2, floor);
  }
  for (const { side, value, low, high } of curves) {
    for (const run of runs((i) => value[i] !== null)) {
      trace(pen, [...curve(run, low), ...curve(run, high).reverse()]);
      pen.fillStyle = `${SIDES[side]}26`;
      pen.fill();
      line(pen, curve(run, value), SIDES[side], 1.6);
    }
  }
}

// One clock for all of them.

function show(wanted, redraw = false) {
  slider.value = row = wanted;
  const span = Math.min(+byId("window").value, time[last] - time[0]);
  const page = Math.floor((time[row] - time[0]) / span);
  const start = Math.min(time[0] + page * span, time[last] - span);
  if (redraw || start !== charted[0]) {
    charted = [start, start + span];
    charts.forEach(drawChart);
  }
  for (const { canvas, cursor, curves } of charts) {
    cursor.style.left = `${chartX(time[row], canvas.clientWidth)}px`;
    for (const { side, value, low, high, readout } of curves) {
      const interval = value[row] === null ? "" : ` (${degrees(low[row])} to ${degrees(high[row])})`;
      readout.textContent = (side === "centre" ? "" : `${spoken(side)} `) + degrees(value[row]) + interval;
    }
  }
  const state = data.bridged[row] ? ", bridged" : data.joints[row].every((mm) => mm === null) ? ", unseen" : "";
  byId("clock").textContent = `${time[row].toFixed(2)} s, frame ${data.frame[row]}${state}`;
  drawOverlay();
  drawWorld();
}

function seek(wanted) {
  // A little into the frame, so that rounding cannot show the one before.
  video.currentTime = time[wanted] - data.videoStart + 0.005;
  show(wanted);
}

function follow() {
  const now = rowAt(video.currentTime + data.videoStart);
  if (now !== row) show(now);
  if (!video.paused) requestAnimationFrame(follow);
}

byId("play").onclick = () => {
  if (row === last) seek(0);
  if (video.paused) video.play();
  else video.pause();
};
video.onplay = video.onpause = () => {
  byId("play").textContent = video.paused ? "Play" : "Pause";
  follow();
};
video.onloadedmetadata = () => seek(row);
slider.oninput = () => seek(+slider.value);
byId("speed").onchange = (event) => (video.playbackRate = +event.target.value);
byId("window").onchange = window.onresize = () => show(row, true);
byId("world").onpointerdown = (event) => event.target.setPointerCapture(event.pointerId);
byId("world").onpointermove = (event) => {
  if (!event.buttons) return;
  orbit.heading -= event.movementX / 100;
  orbit.pitch = Math.min(Math.max(orbit.pitch + event.movementY / 150, 0), 1.5);
  drawWorld();
};

const { distance_m, mean_speed_m_s, top_speed_m_s } = summary;
byId("facts").append(`From ${summary.start_s.toFixed(1)} to ${summary.end_s.toFixed(1)} s.`);
if (distance_m) {
  byId("facts").append(` Travelled ${distance_m} m, at ${mean_speed_m_s} m/s on average and ${top_speed_m_s} m/s at most.`);
} else if (distance_m === 0) byId("facts").append(" Stayed in one place.");
for (const note of summary.notes) add(byId("notes"), "p", { textContent: note });
for (const [name, angle] of Object.entries(summary.angles)) {
  const cells = add(byId("summary"), "tr");
  add(cells, "th", { textContent: spoken(name) });
  const texts = [angle.min_deg, angle.max_deg, angle.range_deg, angle.interval_deg].map(degrees);
  texts.push(angle.repetitions ?? "–", angle.period_s === null ? "–" : `${angle.period_s.toFixed(2)} s`);
  for (const textContent of texts) add(cells, "td", { textContent });
}

if (videoBase64) {
  const encoded = atob(videoBase64), bytes = new Uint8Array(encoded.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = encoded.charCodeAt(i);
  video.src = URL.createObjectURL(new Blob([bytes], { type: "video/mp4" }));
} else {
  add(byId("video").parentNode, "span", { textContent: "Saved without the video." });
  byId("video").remove();
}
slider.max = last;
byId("stage").classList.toggle("tall", data.size[1] > data.size[0]);
show(0, true);
