// The Trends view: pass rate over time, and against cost. A table beside each has the figures.

// Charts scale to their card, so on a narrow window they are drawn smaller to keep text readable.
const CHART_WIDTH = innerWidth < 600 ? 370 : 560;
const CHART = { width: CHART_WIDTH, height: 280, left: 46, right: CHART_WIDTH - 20, top: 14, bottom: 240 };
const SERIES_COLOURS = 8;
const SERIES_SHAPES = ["round", "square", "diamond"]; // For when the colours run out.
const LONGEST_NAME = 16;
const MOST_NAMED = 6; // With more targets, or longer names, points have numbers that the table explains.
const LETTER = 7; // About as wide as one is.

async function trendsView(run) {
  if (run.live) return { content: empty("Trends are drawn once the run has ended.") };
  const suites = await run.document("trends");
  const colour = (target) => {
    const column = run.column(target);
    return `series-${column % SERIES_COLOURS} ${SERIES_SHAPES[Math.floor(column / SERIES_COLOURS) % SERIES_SHAPES.length]}`;
  };
  const content = suites.map(({ suite, targets, history, costs, costNote }) => section(suite, h("div.cards", null,
    h("figure.card", null, h("h3", null, "Pass rate over time"), historyChart(history, targets, colour, (other, target) => linkToRun(run, other, suite, target))),
    h("figure.card", null, h("h3", null, "Quality against cost"), costNote && h("p.muted", null, costNote), costChart(costs, colour, (target) => linkTo({ view: "cases", suite, target }))))));
  return { content: suites.length ? content : empty("No suite was run.") };
}

/** A file can lead only to the runs that it holds. */
function linkToRun(run, { id }, suite, target) {
  if (id === run.id) return linkTo({ view: "cases", suite, target });
  return served ? hashOf({ run: id }) : run.holds(`against/${id}`) && linkTo({ view: "compare", with: `against/${id}` });
}

/** A name from a matrix may break after each of its settings. */
const keyed = (target, colour, number) => h("span.key", null, h("span", { class: `swatch ${colour(target)}` }), number && h("strong", null, number),
  h("span", null, target.split(/(?<=[[,])/).map((piece) => [piece, h("wbr")])));
const tick = (x, text, anchor = "middle", drop = 18) => svg("text", { x, y: CHART.bottom + drop, "text-anchor": anchor }, text);
const isGraded = (point) => point?.rate != null;

/** Labels often differ only at their ends, so it is the middle that goes. */
const shortened = (text) => (text.length > LONGEST_NAME + 2 ? `${text.slice(0, 5)}…${text.slice(4 - LONGEST_NAME)}` : text);

/** Draws the axis of rates that covers these points' intervals; `marks(y)` draws the rest. */
function chart(label, points, marks) {
  const lowest = Math.min(...points.map(({ interval }) => interval[0])) * 100;
  const highest = Math.max(...points.map(({ interval }) => interval[1])) * 100;
  const step = [1, 2, 5, 10, 20].find((size) => (highest - lowest) / size <= 5) ?? 20;
  const high = Math.max(step, Math.min(100, Math.ceil(highest / step) * step));
  const low = Math.min(high - step, Math.floor(lowest / step) * step);
  const y = (rate) => CHART.bottom - ((rate * 100 - low) / (high - low)) * (CHART.bottom - CHART.top);
  const rules = [];
  for (let percent = low; percent <= high; percent += step) {
    const at = y(percent / 100);
    rules.push(svg("line", { class: "rule", x1: CHART.left, x2: CHART.right, y1: at, y2: at }));
    rules.push(svg("text", { x: CHART.left - 8, y: at + 4, "text-anchor": "end" }, `${percent}%`));
  }
  return svg("svg", { viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "group", "aria-label": label }, rules, marks(y));
}

function dot(x, y, point, colour, title, hollow, href) {
  const look = hollow ? "dot hollow" : "dot";
  return svg(href ? "a" : "g", { class: colour(point.target), href },
    svg("title", null, `${point.target}: ${point.text}, ${title}`),
    isGraded(point) ? [
      svg("line", { class: "whisker", x1: x, x2: x, y1: y(point.interval[0]), y2: y(point.interval[1]) }),
      colour(point.target).endsWith("round") ? svg("circle", { class: look, cx: x, cy: y(point.rate), r: 4 })
        : svg("rect", { class: look, x: x - 3.5, y: y(point.rate) - 3.5, width: 7, height: 7 }),
    ] : svg("text", { class: "name", x, y: CHART.bottom - 4, "text-anchor": "middle" }, "×"));
}

/** Writes each text beside its point, or as near as there is room. */
function names(points, colour) {
  const taken = points.map(({ x, y }) => ({ left: x - 4, y: y + 4, width: 8 }));
  return points.map(({ target, text, x, y }) => {
    const width = text.length * LETTER;
    const isFree = (box) => box.left > CHART.left && box.left + width < CHART.width && box.y > 10 && box.y < CHART.bottom
      && taken.every((each) => Math.abs(each.y - box.y) >= 12 || each.left > box.left + width + 2 || box.left > each.left + each.width + 2);
    const boxes = [0, 1, 2, 3].flatMap((far) => [0, -12, 12, -24, 24].flatMap((down) => (
      [x + 8 + far * (width + 4), x - 8 - width - far * (width + 4)].map((left) => ({ left, y: y + 4 + down, width })))));
    const box = boxes.find(isFree) ?? boxes[0];
    taken.push(box);
    return svg("text", { class: `name ${colour(target)}`, x: box.left, y: box.y }, text);
  });
}

function historyChart(history, targets, colour, linkOf) {
  const pointOf = (run, target) => run.points.find((point) => point.target === target);
  const runs = history.filter((run) => targets.some((target) => pointOf(run, target)));
  const slot = (CHART.right - CHART.left) / runs.length;
  const apart = Math.min(10, (slot * 0.6) / targets.length);
  const x = (index, series = (targets.length - 1) / 2) => CHART.left + slot * (index + 0.5) + (series - (targets.length - 1) / 2) * apart;
  const points = runs.flatMap((run) => run.points.filter(({ target }) => targets.includes(target)));
  const labels = runs.map((run, index) => (index === runs.length - 1 ? "this run" : shortened(run.label || run.id.slice(0, 8))));
  const widest = Math.max(...labels.map((label) => label.length)) * LETTER;
  const every = Math.ceil((widest + 8) / slot);
  const drawing = points.some(isGraded) && chart("Pass rate of each run, with its 95% interval", points.filter(isGraded), (y) => [
    targets.map((target, series) => {
      const own = runs.map((run, index) => ({ run, at: x(index, series), point: pointOf(run, target) })).filter(({ point }) => point);
      const whole = own.filter(({ point }) => !point.partial);
      return [
        svg("polyline", { class: `trace ${colour(target)}`, points: whole.map(({ at, point }) => `${at},${y(point.rate)}`).join(" ") }),
        own.map(({ run, at, point }) => dot(at, y, point, colour, `run ${run.label || run.id}`, point.partial, linkOf(run, target))),
      ];
    }),
    runs.map((run, index) => (runs.length - 1 - index) % every === 0 && [
      tick(Math.max(x(index), (labels[index].length * LETTER) / 2), labels[index]),
      tick(x(index), new Date(run.started).toLocaleDateString([], { month: "short", day: "numeric" }), "middle", 33),
    ]),
  ]);
  const name = (run) => (linkOf(run) ? h("a", { href: linkOf(run) }, run.label || run.id) : run.label || run.id);
  const [renamed, ...others] = new Set(points.map(({ was }) => was).filter(Boolean));
  return [
    drawing,
    h("div.line", null, targets.map((target) => keyed(target, colour))),
    h("p.muted", null, drawing ? "Bars are 95% intervals." : "No result has a grade.",
      runs.length === 1 && (history.length > 1 ? " Earlier runs of this suite have other targets." : " No run of this suite had finished before this one."),
      points.some((point) => isGraded(point) && point.partial) && " A hollow point has grades on only some of the cases, and is left out of the line.",
      drawing && !points.every(isGraded) && " A × has no grade at all.",
      renamed && ` Earlier points are of ${renamed}${others.length ? ` and ${plural(others.length, "other name")}` : ""}.`),
    h("details", null, h("summary", null, "Figures"), table(
      [{ title: "run" }, { title: "started" }, ...targets.map((title) => ({ title, numeric: true }))],
      runs.toReversed().map((run) => [name(run), moment(run.started), ...targets.map((target) => pointOf(run, target)?.text)]))),
  ];
}

/** `all` come best first. */
function costChart(all, colour, linkOf) {
  const points = all.filter(isGraded);
  const priced = points.filter(({ cost }) => cost != null);
  const unknown = points.filter(({ cost }) => cost == null);
  const numbered = priced.some(({ cost }) => cost) && (points.length > MOST_NAMED || points.some(({ target }) => target.length > LONGEST_NAME));
  const numberOf = (point) => numbered && isGraded(point) && String(points.indexOf(point) + 1);
  const figures = h("div.wrapping", null, table(
    [{ title: "target" }, { title: "pass rate (95% interval)", numeric: true }, { title: "per 1,000", numeric: true }],
    all.map((point) => [keyed(point.target, colour, numberOf(point)), point.text, point.costText])));
  const dearest = Math.max(0, ...priced.map(({ cost }) => cost));
  if (!dearest) return [figures, h("p.muted", null, "No target has a known cost above zero, so there is nothing to plot. The price setting of a target gives it one.")];
  const unit = 10 ** Math.floor(Math.log10(dearest / 5));
  const step = unit * [1, 2, 5, 10].find((size) => dearest / (unit * size) <= 5);
  const steps = Math.ceil(dearest / step);
  const [start, end] = [CHART.left + 16, CHART.right - (unknown.length ? 130 : 16)];
  const x = (cost) => start + (cost / (steps * step)) * (end - start);
  const lane = CHART.right - 100;
  const across = (point) => (point.cost == null ? lane + (100 * (unknown.indexOf(point) + 1)) / (unknown.length + 1) : x(point.cost));
  const drawing = chart("Pass rate against cost, with 95% intervals", points, (y) => [
    Array.from({ length: steps + 1 }, (_, index) => tick(x(index * step), `$${(index * step).toFixed(step >= 1 ? 0 : Math.max(2, -Math.floor(Math.log10(step))))}`)),
    tick((start + end) / 2, "per 1,000 results, without judges", "middle", 35),
    unknown.length > 0 && [svg("line", { class: "divider", x1: lane, x2: lane, y1: CHART.top, y2: CHART.bottom }), tick(lane + 50, "cost unknown")],
    [...priced, ...unknown].map((point) => dot(across(point), y, point, colour, point.cost == null ? "cost unknown" : point.costText, point.cost == null, linkOf(point.target))),
    names(points.map((point) => ({ target: point.target, text: numberOf(point) || point.target, x: across(point), y: y(point.rate) })), colour),
  ]);
  return [drawing, figures];
}
