// Each panel lays itself out once, and gives the function that draws a frame.
const planar = run.sizes[0] === 2, inputs = columns(run.X), targets = columns(run.T);
const plane = inputs.map(extent).map(([low, high]) => {
  const margin = (high - low || 1) * (run.X.length > 16 ? 0.08 : 0.25);
  return [low - margin, high + margin];
});

function gridOf(side) {
  const [x, y] = plane.map(([low, high]) => scale([-0.5, side - 0.5], low, high));
  return columns(range(side * side).map(point => [x(point % side), y(side - 1 - Math.floor(point / side))]));
}

// The values that are wholly orange and wholly blue.
function spanOf(layer, unit, values) {
  const bounds = { sigmoid: [0, 1], tanh: [-1, 1] }[run.activations[layer - 1]];
  if (bounds) return bounds;
  const [low, high] = extent(layer === last ? targets[unit] : values), reach = Math.max(-low, high);
  return layer === 0 || layer === last ? [low, high] : [-reach, reach];
}

function networkPanel(choose) {
  const host = byId("network"), MOST = 32;
  host.replaceChildren();
  const shown = run.sizes.map(size => Math.min(size, MOST)), tallest = Math.max(...shown), roomy = tallest <= 4;
  const width = Math.max(host.clientWidth, 110 * last + 150), height = Math.max(384, (tallest > 16 ? 24 : 29) * tallest + 24);
  const pitch = count => Math.min(190, (height - 24) / count);
  const sides = shown.map(count => Math.min(84, width / (last + 1) / 2, pitch(count) - (count <= 4 ? 40 : 6)));
  const x = scale([0, last], 96, width - 70);
  const y = (layer, unit) => 12 + height / 2 + (unit - (shown[layer] - 1) / 2) * pitch(shown[layer]);
  const svg = add(host, "svg", { width, height }), lines = add(svg, "g"), links = [], units = [];
  let frame;

  shown.forEach((count, layer) => {
    const size = run.sizes[layer], side = sides[layer], role = ["input", "hidden", "output"][(layer > 0) + (layer === last)];
    const heading = (count < size ? `${count} of ` : "") + `${size} ${role}` + (size > 1 && role !== "hidden" ? "s" : "");
    add(svg, "text", { x: x(layer), y: 7 }, heading);
    for (const unit of range(count)) {
      const name = run.names[layer][unit], middle = y(layer, unit);
      const canvas = addCanvas(host, x(layer) - side / 2, middle - side / 2, side);
      if (!planar) canvas.style.imageRendering = "pixelated";
      canvas.title = name;
      canvas.onclick = () => choose(layer, unit);
      if (count <= 4) add(svg, "text", { x: x(layer), y: middle - side / 2 - 10, class: "name" }, clipped(name, 18));
      else if (layer === 0) add(svg, "text", { x: x(0) - side / 2 - 6, y: middle, class: "end" }, clipped(name, 11));
      const below = layer > 0 && count <= 4 && add(svg, "text", { x: x(layer), y: middle + side / 2 + 11 });
      units.push({ layer, unit, canvas, below });
      for (const source of range(layer && shown[layer - 1])) {
        const x0 = x(layer - 1) + sides[layer - 1] / 2, x1 = x(layer) - side / 2, y0 = y(layer - 1, source);
        const half = (x0 + x1) / 2, path = add(lines, "path", {
          class: "link", d: `M${x0} ${y0}C${half} ${y0} ${half} ${middle} ${x1} ${middle}`,
        });
        const weight = () => frame.weights[layer - 1][unit][source];
        path.onpointerenter = () => {
          byId("detail").textContent = `${run.names[layer - 1][source]} → ${name}: ${short(weight(), 6)}`;
        };
        path.onpointerleave = () => byId("detail").replaceChildren();
        const labelled = roomy && count * shown[layer - 1] <= 6 && x1 - x0 > 90;
        const at = labelled && path.getPointAtLength(path.getTotalLength() * (count > 1 ? 0.72 : 0.45));
        const pill = at && add(svg, "rect", { x: at.x - 26, y: at.y - 10, width: 52, height: 20, rx: 10, class: "pill" });
        links.push({ path, weight, pill, label: at && add(svg, "text", { x: at.x, y: at.y, class: "weight" }) });
      }
    }
  });

  const heaviest = Math.max(...run.frames.map(each => extent(each.weights.flat(2).map(Math.abs))[1]), 1e-9);
  const across = planar ? (tallest <= 16 ? 48 : 24) : Math.ceil(Math.sqrt(run.X.length)), points = planar ? gridOf(across) : inputs;
  return (current, chosen) => {
    frame = current;
    for (const { path, weight, pill, label } of links) {
      const stroke = css(+(weight() > 0)), share = Math.abs(weight()) / heaviest;
      set(path, { stroke, "stroke-width": roomy ? 0.5 + 8 * share : 0.15 + 4 * share });
      if (!label) continue;
      set(pill, { stroke });
      label.textContent = short(weight(), Math.abs(weight()) < 1 ? 2 : 3);
    }
    const values = forward(frame, points);
    for (const { layer, unit, canvas, below } of units) {
      paint(canvas, values[layer][unit], across, spanOf(layer, unit, values[layer][unit]));
      canvas.classList.toggle("chosen", layer === chosen.layer && unit === chosen.unit);
      if (!below) continue;
      const gain = frame.gains[layer - 1][unit];
      const parts = [hasThresholds && `θ = ${short(frame.thresholds[layer - 1][unit])}`, gain !== 1 && `a = ${short(gain)}`];
      below.textContent = parts.filter(Boolean).join(", ");
    }
  };
}

// The chosen unit, large: over the input plane if there are two inputs, else for each pattern.
function unitPanel() {
  const host = byId("view"), left = 38, count = run.X.length, lone = run.sizes[0] === 1;
  host.replaceChildren();
  const side = Math.min(host.clientWidth, 520) - left - 2, canvas = planar && addCanvas(host, left, 4, side);
  host.style.minHeight = `${side + 40}px`;
  const svg = add(host, "svg", { width: side + left, height: side + 40 }), axes = add(svg, "g");
  const weights = run.frames[0].weights.flat(2).length, across = weights < 100 ? 160 : weights < 1000 ? 110 : 48;
  const grid = planar && gridOf(across), radius = count > 64 ? 3.6 : count > 16 ? 5 : 9;
  const marks = run.X.map(() => !planar && [add(svg, "line", { class: "grid", "stroke-width": 2 }), add(svg, "line")]);
  const dots = run.X.map(() => add(svg, "circle", { r: radius })), tips = dots.map(dot => add(dot, "title"));

  function drawAxes(spans, names) {
    const x = scale(spans[0], left, left + side), y = scale(spans[1], side + 4, 4);
    axes.replaceChildren();
    for (const v of ticks(spans[0], 6).filter(v => planar || lone || Number.isInteger(v))) {
      add(axes, "text", { x: x(v), y: side + 15 }, short(v, 5));
    }
    for (const v of ticks(spans[1], 6)) {
      add(axes, "text", { x: left - 6, y: y(v), class: "end" }, short(v, 5));
      if (!planar) add(axes, "line", { x1: left, x2: left + side, y1: y(v), y2: y(v), class: "grid" });
    }
    add(axes, "text", { x: left + side / 2, y: side + 32, class: "name" }, clipped(names[0], 40));
    add(axes, "text", { transform: `translate(0 ${side / 2 + 4}) rotate(-90)`, class: "name" }, clipped(names[1], 40));
    return [x, y];
  }

  return (frame, { layer, unit }) => {
    const atPatterns = forward(frame, inputs), values = atPatterns[layer][unit], name = run.names[layer][unit];
    const output = layer === last ? unit : 0, outputs = atPatterns[last], wanted = targets[output];
    const surface = planar ? forward(frame, grid)[layer][unit] : values, span = spanOf(layer, unit, surface);
    if (planar) paint(canvas, surface, across, span);
    byId("view-title").textContent = layer < last ? `Unit ${name}` : planar ? "Decision surface" : `Output ${name}`;
    byId("view-remark").textContent = count < run.patterns ? `${count} of ${grouped(run.patterns)} patterns`
      : planar || layer < last ? "Click any unit to see it here." : "Bars are targets.";
    [byId("low").textContent, byId("high").textContent] = span.map(v => short(v));

    const [low, high] = extent([...span, ...values, ...(layer === last ? wanted : [])]), pad = (high - low) / 14;
    const [x, y] = planar ? drawAxes(plane, run.names[0])
      : drawAxes([lone ? plane[0] : [0.5, count + 0.5], [low - pad, high + pad]], [lone ? run.names[0][0] : "pattern", name]);
    const share = scale(extent(wanted), 0, 1);
    run.X.forEach((point, pattern) => {
      const wrong = targets.some((t, k) => !(Math.abs(t[pattern] - outputs[k][pattern]) < run.tolerance));
      const cx = x(planar || lone ? point[0] : pattern + 1), cy = y(planar ? point[1] : values[pattern]);
      const edge = { stroke: wrong ? "#1d2733" : "white", "stroke-width": 0.5 + radius / 5 };
      set(dots[pattern], { cx, cy, fill: css(share(wanted[pattern])), ...edge });
      tips[pattern].textContent = `${point.slice(0, 12).join(", ")} → ${short(values[pattern])}, target ${wanted[pattern]}`;
      if (planar) return;
      const goal = y(wanted[pattern]), visibility = layer === last ? "visible" : "hidden";
      set(marks[pattern][0], { x1: cx, x2: cx, y1: cy, y2: goal, visibility });
      set(marks[pattern][1], { x1: cx - radius, x2: cx + radius, y1: goal, y2: goal, visibility, stroke: "#1d2733" });
    });
  };
}

function curvePanel(seek) {
  const svg = byId("curve"), { frames } = run, end = frames.at(-1).trial, width = svg.clientWidth, floor = 120;
  svg.replaceChildren();
  const worst = extent(frames.map(frame => frame.error))[1] || 1;
  const x = scale([0, end], 44, width - 16), y = scale([0, worst], floor, 6);
  for (const v of ticks([0, worst], 4)) {
    add(svg, "line", { x1: x(0), x2: x(end), y1: y(v), y2: y(v), class: "grid" });
    add(svg, "text", { x: 36, y: y(v), class: "end" }, short(v));
  }
  for (const v of ticks([0, end], width / 90).filter(Number.isInteger)) add(svg, "text", { x: x(v), y: floor + 13 }, grouped(v));
  const line = count => "M" + frames.slice(0, count).map(frame => `${x(frame.trial)} ${y(frame.error)}`).join("L");
  add(svg, "path", { d: line(frames.length), stroke: "#b8c0cb", "stroke-width": 1.5 });
  const area = add(svg, "path", { style: "fill:#2a6fbb1a" });
  const past = add(svg, "path", { stroke: css(1), "stroke-width": 2.2 });
  const dot = add(svg, "circle", { r: 5, fill: css(1), stroke: "white", "stroke-width": 2 });
  svg.onpointerdown = svg.onpointermove = event => {
    const at = event.clientX - svg.getBoundingClientRect().left;
    if (event.buttons) seek(Math.max(0, frames.findLastIndex(frame => x(frame.trial) <= at)));
  };
  return frame => {
    const d = line(frames.indexOf(frame) + 1);
    set(past, { d });
    set(area, { d: `${d}V${floor}H${x(0)}Z` });
    set(dot, { cx: x(frame.trial), cy: y(frame.error) });
  };
}
