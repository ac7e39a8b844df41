// The Trends view: pass rate over time, and against cost. A table beside each has the figures.

// Charts scale to their card, so on a narrow window they are drawn smaller to keep text readable.
const CHART_WIDTH = innerWidth < 600 ? 370 : 560;
const CHART = { width: CHART_WIDTH, height: 280, left: 46, right: CHART_WIDTH - 20, top: 14, bottom: 240 };
const SERIES_COLOURS = 8;

async function trendsView(run) {
  if (run.live) return empty("Trends are drawn once the run has ended.");
  const suites = await run.document("trends");
  if (!suites.length) return empty("No suite was run.");
  const colour = (target) => `series-${run.column(target) % SERIES_COLOURS}`;
  return suites.map(({ suite, history, costs }) => section(suite, h("div.cards", null,
    h("figure.card", null, h("h3", null, "Pass rate over time"), historyChart(history, costs.map(({ target }) => target), colour)),
    h("figure.card", null, h("h3", null, "Quality against cost"), costChart(costs, colour)))));
}

const keyed = (target, colour) => h("span.key", null, h(`span.swatch.${colour(target)}`), target);
const tick = (x, text, anchor = "middle", drop = 18) => svg("text", { x, y: CHART.bottom + drop, "text-anchor": anchor }, text);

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
  return svg("svg", { viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img", "aria-label": label }, rules, marks(y));
}

function dot(x, y, point, colour, title, hollow) {
  return svg("g", { class: colour(point.target) },
    svg("title", null, `${point.target}: ${point.text}, ${title}`),
    svg("line", { class: "whisker", x1: x, x2: x, y1: y(point.interval[0]), y2: y(point.interval[1]) }),
    svg("circle", { class: hollow ? "dot hollow" : "dot", cx: x, cy: y(point.rate), r: 4 }));
}

/** Writes each target beside its point, or lower where a name is there already. */
function names(points, right, colour) {
  const taken = [];
  return points.toSorted((a, b) => a.y - b.y).map(({ target, x, y }) => {
    const text = target.length > 24 ? `${target.slice(0, 23)}…` : target;
    const width = text.length * 7;
    const before = x + 9 + width > right + 16;
    const box = { left: before ? x - 9 - width : x + 9, y: y + 4, width };
    while (taken.some((each) => Math.abs(each.y - box.y) < 13 && each.left < box.left + width && box.left < each.left + each.width)) box.y++;
    taken.push(box);
    return svg("text", { class: `name ${colour(target)}`, x: x + (before ? -9 : 9), y: box.y, "text-anchor": before ? "end" : "start" }, text);
  });
}

function historyChart(history, targets, colour) {
  const pointOf = (run, target) => run.points.find((point) => point.target === target);
  const runs = history.filter((run) => targets.some((target) => pointOf(run, target)));
  const slot = (CHART.right - CHART.left) / runs.length;
  const apart = Math.min(10, (slot * 0.6) / targets.length);
  const x = (index, series = (targets.length - 1) / 2) => CHART.left + slot * (index + 0.5) + (series - (targets.length - 1) / 2) * apart;
  const points = runs.flatMap((run) => run.points.filter(({ target }) => targets.includes(target)));
  const every = Math.ceil(72 / slot);
  const drawing = chart("Pass rate of each run, with its 95% interval", points, (y) => [
    targets.map((target, series) => {
      const own = runs.map((run, index) => ({ run, at: x(index, series), point: pointOf(run, target) })).filter(({ point }) => point);
      return [
        svg("polyline", { class: `trace ${colour(target)}`, points: own.map(({ at, point }) => `${at},${y(point.rate)}`).join(" ") }),
        own.map(({ run, at, point }) => dot(at, y, point, colour, `run ${run.label || run.id}`, run.partial)),
      ];
    }),
    runs.map((run, index) => (runs.length - 1 - index) % every === 0 && [
      tick(x(index), index === runs.length - 1 ? "this run" : (run.label || run.id).slice(0, 8)),
      tick(x(index), new Date(run.started).toLocaleDateString([], { month: "short", day: "numeric" }), "middle", 33),
    ]),
  ]);
  const name = (run) => (served ? h("a", { href: hashOf({ run: run.id }) }, run.label || run.id) : run.label || run.id);
  return [
    drawing,
    h("div.line", null, targets.map((target) => keyed(target, colour))),
    h("p.muted", null, "Bars are 95% intervals.",
      runs.length === 1 && " There is no earlier run of this suite yet.",
      runs.some((run) => run.partial) && " A hollow point is of a run with errors, or of only some of the cases."),
    h("details", null, h("summary", null, "Figures"), table(
      [{ title: "run" }, { title: "started" }, ...targets.map((title) => ({ title, numeric: true }))],
      runs.toReversed().map((run) => [name(run), moment(run.started), ...targets.map((target) => pointOf(run, target)?.text)]))),
  ];
}

function costChart(points, colour) {
  const priced = points.filter(({ cost }) => cost != null);
  const unknown = points.filter(({ cost }) => cost == null);
  const figures = table(
    [{ title: "target" }, { title: "pass rate (95% interval)", numeric: true }, { title: "per 1,000 results", numeric: true }],
    points.map((point) => [keyed(point.target, colour), point.text, point.costText]));
  const dearest = Math.max(0, ...priced.map(({ cost }) => cost));
  if (!dearest) return [figures, h("p.muted", null, "No target has a known cost above zero, so there is nothing to plot. The price setting of a target gives it one.")];
  const unit = 10 ** Math.floor(Math.log10(dearest / 5));
  const step = unit * [1, 2, 5, 10].find((size) => dearest / (unit * size) <= 5);
  const steps = Math.ceil(dearest / step);
  const [start, end] = [CHART.left + 16, CHART.right - (unknown.length ? 130 : 16)];
  const x = (cost) => start + (cost / (steps * step)) * (end - start);
  const lane = CHART.right - 100;
  const drawing = chart("Pass rate against cost, with 95% intervals", points, (y) => [
    Array.from({ length: steps + 1 }, (_, index) => tick(x(index * step), `$${(index * step).toFixed(step >= 1 ? 0 : Math.max(2, -Math.floor(Math.log10(step))))}`)),
    tick((start + end) / 2, "per 1,000 results, without judges", "middle", 35),
    priced.map((point) => dot(x(point.cost), y, point, colour, point.costText)),
    names(priced.map((point) => ({ target: point.target, x: x(point.cost), y: y(point.rate) })), end, colour),
    unknown.length > 0 && [
      svg("line", { class: "divider", x1: lane, x2: lane, y1: CHART.top, y2: CHART.bottom }),
      tick(lane + 50, "cost unknown"),
      unknown.map((point, index) => dot(lane + (100 * (index + 1)) / (unknown.length + 1), y, point, colour, "cost unknown", true)),
    ],
  ]);
  return [drawing, figures];
}
