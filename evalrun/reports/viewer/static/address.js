// All that is on show is in the address's hash, so every view can be linked to.

const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const hashOf = (state) => "#" + new URLSearchParams(Object.entries(state).filter(([, value]) => value));

/** A link to another view of the same run. */
const linkTo = (state) => hashOf({ run: address().run, ...state });

/** A link to this view, changed. */
const linkWith = (changes) => hashOf({ ...address(), ...changes });

/** Changes the view without a new entry in the browser's history. */
const adjust = (changes) => location.replace(linkWith(changes));

const opening = (suite, id, target) => ({ in: suite, case: id, on: target });
const CLOSED = opening(null, null, null);
