// Drawing what the address names, following a live run, and the keys that work anywhere.

const VIEWS = { overview: overviewView, cases: null, compare: compareView, trends: trendsView, ...(served && { label: labelView }) };
const POLL_PAUSE = { least: 700, most: 5000 };
const SLOW_REPLY = 4000;
const SLOW_VIEW = 1500;

const main = byId("view");
// Each view of each run as it was left, so that its tab leads back there, also after a reload.
const lastPlaces = new Map(JSON.parse(remembered("evalrun places", undefined, "sessionStorage")));
let opened = {}; // {ref, run}; or, for the list of runs, {runs}.
let drawn = {}; // What `main` holds, and the cases that it lists.
let drawing = null; // Resolves when the latest address has been drawn, or has failed to be.
let casesView = null;
let turn = 0;

/** Without an error, it takes the last one away. */
function complain(error) {
  const banner = byId("trouble");
  if (banner.textContent !== (error?.message ?? "")) put(banner, error?.message).hidden = !error;
}

async function open(ref) {
  if (!served) return { ref, run: await Run.open(await load("start")) };
  if (!ref) return { runs: await load("runs") };
  // The stamp comes first, so that a change during the rest is noticed.
  const { id, stamp } = await findRun(ref);
  return { ref, stamp, run: await Run.open(id) };
}

/** Draws whatever the address names and is not on show yet. So it is also how to try again. */
function draw() {
  const mine = ++turn;
  const stale = () => mine !== turn;
  main.ariaBusy = "true";
  drawing = drawAddress(address(), stale).then(() => null, (error) => error).then((error) => {
    if (stale()) return drawing;
    main.ariaBusy = "false";
    complain(error);
  });
  return drawing;
}

async function drawAddress(state, stale) {
  try {
    await drawView(state, stale);
  } catch (error) {
    // What was there before must not pass for what was asked for.
    if (!stale()) {
      drawn = {};
      hideCase();
      put(main, empty(served ? "This cannot be shown now. The page keeps trying." : "This cannot be shown."));
    }
    throw error;
  }
  if (!stale()) await showCase(opened.run, state, (state.case && drawn.cases?.()) || []);
}

/** A message about a failed try stays, or each new try would make it blink. */
function showLoading() {
  if (drawn.view || !main.querySelector(".empty")) put(main, empty("Loading…"));
  drawn = {};
}

async function drawView(state, stale) {
  const view = Object.hasOwn(VIEWS, state.view) ? state.view : "overview";
  if (!(opened.run || opened.runs) || opened.ref !== state.run) {
    showLoading();
    opened = {};
    drawHeader(null);
    const found = await open(state.run);
    if (stale()) return;
    opened = found;
  }
  const { run, runs } = opened;
  const place = hashOf({ ...state, ...CLOSED });
  drawHeader(run, view, place);
  if (drawn.view !== view) scrollTo(0, 0);
  if (run && view === "cases") {
    const arriving = !casesView?.element.isConnected;
    if (arriving) put(main, (casesView = new CasesView()).element);
    if (arriving) casesView.grid.element.focus();
    const { grid } = casesView;
    drawn = { view, cases: () => grid.rows.map((row) => opening(run.suiteOf(row), row.id)) };
    await casesView.show(run, state);
    const at = state.case && !stale() ? grid.rows.indexOf(run.find(state.in, state.case)) : -1;
    if (at >= 0 && at !== grid.row) grid.moveTo(at);
  } else if (drawn.place !== place || drawn.opened !== opened) {
    // While the server is silent, the last view must not stand under this one's name.
    const slow = drawn.place !== place && setTimeout(() => stale() || showLoading(), SLOW_VIEW);
    const { content, cases } = await Promise.resolve(run ? VIEWS[view](run, state) : runsView(runs)).finally(() => clearTimeout(slow));
    if (stale()) return;
    // These two change under the reader's hands while a run goes on.
    if (drawn.place === place && (runs || (view === "overview" && run.live))) patch(main, content);
    else keepingFocus(() => put(main, content));
    drawn = { place, opened, view, cases: () => cases };
  }
}

function drawHeader(run, view, place) {
  const facts = run && [run.label, run.id, moment(run.started), run.commit && `commit ${run.commit}`];
  const keyOf = (name) => JSON.stringify([location.pathname, opened.ref, run.key, name]);
  if (run) remembered("evalrun places", JSON.stringify([...lastPlaces.set(keyOf(view), place)]), "sessionStorage");
  document.title = run ? `${run.verdict.word}: evalrun ${run.label || run.id}` : "evalrun";
  patch(byId("top"),
    served ? h("a.brand", { href: "#", title: "All runs" }, "evalrun") : h("span.brand", null, "evalrun"),
    h("nav.tabs", { "aria-label": "Views" }, run && Object.keys(VIEWS).map((name) => (
      h("a", { id: `tab-${name}`, href: lastPlaces.get(keyOf(name)) ?? linkTo({ view: name }), "aria-current": name === view && "page" }, name[0].toUpperCase() + name.slice(1))))),
    h("div.line.about", null,
      run && badge(run.verdict.status, run.live && run.done < run.expected ? `${count(run.done)} of ${count(run.expected)}` : run.verdict.word.toLowerCase()),
      run && h("span.muted", null, facts.filter(Boolean).join(" · ")),
      h("button", { id: "theme", onclick: switchTheme, "aria-label": "Switch between light and dark" }, "◐")));
}

/** A choice is remembered for as long as it differs from the system's. */
function switchTheme() {
  const { style } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (style.colorScheme || system) === "dark" ? "light" : "dark";
  remembered("evalrun theme", (style.colorScheme = other === system ? "" : other));
}

/** Redraws the list of runs, or the run, if it has moved on or could not be drawn. */
async function refresh() {
  const before = opened;
  const { ref, stamp, run, runs } = before;
  if (run || runs) {
    const now = await (run ? findRun(ref) : load("runs"));
    const same = run ? now.stamp === stamp : JSON.stringify(now) === JSON.stringify(runs);
    const found = same ? before : run ? await open(ref) : { runs: now };
    if (opened !== before) return;
    opened = found;
  }
  if (opened !== before || (!byId("trouble").hidden && main.ariaBusy !== "true")) await draw();
}

async function follow() {
  const started = performance.now();
  const slow = setTimeout(() => complain(new Error("The server is slow to answer, so this may be out of date.")), SLOW_REPLY);
  if (!document.hidden) await refresh().catch(complain);
  clearTimeout(slow);
  // A large run is slow to read, and must not be kept busy by its viewer.
  setTimeout(follow, Math.min(POLL_PAUSE.most, POLL_PAUSE.least + 4 * (performance.now() - started)));
}

addEventListener("hashchange", ({ oldURL }) => {
  // A case that was opened over its view is closed by going back to that.
  if (address().case && hashOf(address(new URL(oldURL))) === linkWith(CLOSED)) history.replaceState({ overView: true }, "");
  draw();
});
addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || !opened.run || target.matches("input:not([type=checkbox])")) return;
  if (dialog.open) {
    if (key === "j" || key === "k") stepTo(key === "j" ? "next" : "previous");
  } else if (key === "/") {
    event.preventDefault();
    if (drawn.view !== "cases") {
      history.pushState(null, "", byId("tab-cases").hash);
      draw();
    }
    byId("search")?.select();
    byId("search")?.focus();
  } else if ((key === "j" || key === "k") && drawn.view === "cases") {
    casesView.grid.element.focus();
    casesView.grid.press(event);
  }
});
document.documentElement.style.colorScheme = remembered("evalrun theme") ?? "";
draw();
if (served) setTimeout(follow, POLL_PAUSE.least);
