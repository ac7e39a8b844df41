// Drawing what the address names, and following a live run.

const VIEWS = { overview: "Overview", cases: "Cases", compare: "Compare", trends: "Trends", ...(served && { label: "Label" }) };
const POLL_PAUSE = 700;

const main = byId("view");
let opened = {}; // {ref, run}; or, for the list of runs, {runs}.
let drawn = {};
let casesView = null;
let turn = 0;

function complain(error) {
  put(byId("trouble"), error.message).hidden = false;
}

async function open(ref) {
  if (!served) return { ref, run: await Run.open(await load("start")) };
  return ref ? { ref, run: await Run.open(ref) } : { runs: await load("runs") };
}

async function draw() {
  const mine = ++turn;
  const state = address();
  const view = Object.hasOwn(VIEWS, state.view) ? state.view : "overview";
  byId("trouble").hidden = true;
  if (!(opened.run || opened.runs) || opened.ref !== state.run) {
    put(main, empty("Loading…"));
    [opened, drawn] = [{}, {}];
    drawHeader(null);
    const found = await open(state.run).finally(() => mine === turn && put(main));
    if (mine !== turn) return;
    opened = found;
  }
  const { run, runs } = opened;
  const place = hashOf({ ...state, ...CLOSED });
  if (drawn.place !== place || drawn.opened !== opened) {
    keepingFocus(() => drawHeader(run, view));
    if (run && view === "cases") {
      if (!casesView?.element.isConnected) put(main, (casesView = new CasesView()).element);
    } else {
      const content = run ? await { overview: overviewView, compare: compareView, trends: trendsView, label: labelView }[view](run, state) : runsView(runs);
      if (mine !== turn) return;
      keepingFocus(() => put(main, content));
    }
    if (drawn.view !== view) scrollTo(0, 0);
    drawn = { place, opened, view };
  }
  const grid = run && view === "cases" && casesView.grid;
  if (grid) await casesView.show(run, state);
  if (mine !== turn) return;
  const rows = grid ? grid.rows : (run?.rows ?? []);
  const at = grid && state.case ? rows.indexOf(run.find(state.in, state.case)) : -1;
  if (at >= 0 && at !== grid.row) grid.moveTo(at);
  await showCase(run, state, rows);
}

function drawHeader(run, view) {
  const facts = run && [run.label, run.id, moment(run.started), run.commit && `commit ${run.commit}`];
  document.title = run ? `${run.verdict.word}: evalrun ${run.label || run.id}` : "evalrun";
  put(byId("top"),
    served ? h("a.brand", { href: "#", title: "All runs" }, "evalrun") : h("span.brand", null, "evalrun"),
    run && h("nav.tabs", { "aria-label": "Views" }, Object.entries(VIEWS).map(([name, title]) => (
      h("a", { href: linkTo({ view: name }), "aria-current": name === view && "page" }, title)))),
    h("div.line.about", null,
      run && badge(run.verdict.status, run.live ? `${count(run.done)} of ${count(run.expected)}` : run.verdict.word.toLowerCase()),
      run && h("span.muted", null, facts.filter(Boolean).join(" · ")),
      h("button", { id: "theme", onclick: switchTheme, "aria-label": "Switch between light and dark" }, "◐")));
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
}

/** Redraws the list of runs, or the run, if it has moved on. */
async function refresh() {
  const before = opened;
  const { ref, run, runs } = before;
  if (document.hidden || !(runs || run)) return;
  const now = await (run ? run.document("stamp") : load("runs"));
  if (byId("trouble").textContent === UNREACHABLE) byId("trouble").hidden = true;
  if (run ? now === run.stamp : JSON.stringify(now) === JSON.stringify(runs)) return;
  const found = run ? { ref, run: await Run.open(run.key) } : { runs: now };
  if (opened !== before) return;
  opened = found;
  await draw();
}

async function follow() {
  const started = performance.now();
  await refresh().catch(complain);
  // A large run is slow to read, and must not be kept busy by its viewer.
  setTimeout(follow, POLL_PAUSE + 4 * (performance.now() - started));
}

addEventListener("hashchange", () => draw().catch(complain));
addEventListener("keydown", async (event) => {
  if (event.key !== "/" || !opened.run || dialog.open || event.target.matches("input")) return;
  event.preventDefault();
  if (drawn.view !== "cases") {
    history.pushState(null, "", linkTo({ view: "cases" }));
    await draw().catch(complain);
  }
  byId("search")?.focus();
});
draw().catch(complain).then(() => served && follow());
