// All that is on show is in the address's hash, so every view can be linked to.

const address = ({ hash } = location) => Object.fromEntries(new URLSearchParams(hash.slice(1)));
const hashOf = (state) => "#" + new URLSearchParams(Object.entries(state).filter(([, value]) => value));

/** A link to another view of the same run. */
const linkTo = (state) => hashOf({ run: address().run, ...state });

/** A link to this view, changed. */
const linkWith = (changes) => hashOf({ ...address(), ...changes });

/** Changes the view without a new entry in the browser's history. Resolves once it is drawn. */
function adjust(changes) {
  history.replaceState(history.state, "", linkWith(changes));
  return draw();
}

const opening = (suite, id, target) => ({ in: suite, case: id, on: target });
const CLOSED = opening(null, null, null);

/** What the reader chose last time. A sandboxed page, as some CI systems serve, may keep nothing. */
function remembered(name, value, storage = "localStorage") {
  try {
    if (value !== undefined) window[storage].setItem(name, value);
    return window[storage].getItem(name);
  } catch {
    return null;
  }
}
