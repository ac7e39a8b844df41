// Marking the words in which two texts differ.

// Scripts without spaces are compared letter by letter.
const WORD = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]|(?:(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}])[\p{L}\p{M}\p{N}_'’])+|\S/gu;
const MOST_WORD_PAIRS = 9e6;

/** For each side, a flag for each word: 1 if it is in the longest sequence common to both. */
function commonWords(a, b) {
  const kept = [new Uint8Array(a.length), new Uint8Array(b.length)];
  let [start, endA, endB] = [0, a.length, b.length];
  for (; start < endA && start < endB && a[start] === b[start]; start++) kept[0][start] = kept[1][start] = 1;
  while (endA > start && endB > start && a[endA - 1] === b[endB - 1]) kept[0][--endA] = kept[1][--endB] = 1;
  const [height, width] = [endA - start + 1, endB - start + 1];
  if (height * width > MOST_WORD_PAIRS) return kept;
  const longest = new Uint16Array(height * width);
  for (let i = height - 2; i >= 0; i--) {
    for (let j = width - 2; j >= 0; j--) {
      const at = i * width + j;
      longest[at] = a[start + i] === b[start + j] ? longest[at + width + 1] + 1 : Math.max(longest[at + width], longest[at + 1]);
    }
  }
  for (let i = 0, j = 0; i < height - 1 && j < width - 1; ) {
    if (a[start + i] === b[start + j]) kept[0][start + i++] = kept[1][start + j++] = 1;
    else if (longest[(i + 1) * width + j] >= longest[i * width + j + 1]) i++;
    else j++;
  }
  return kept;
}

/** Both texts as nodes, whole, with `del` and `ins` around what only one of them has. */
function markChanges(...texts) {
  const words = texts.map((text) => [...text.matchAll(WORD)]);
  const kept = commonWords(...words.map((side) => side.map(([word]) => word)));
  return texts.map((text, side) => {
    const nodes = [];
    let done = 0;
    for (let first = 0; first < words[side].length; first++) {
      if (kept[side][first]) continue;
      const from = words[side][first].index;
      while (kept[side][first + 1] === 0) first++;
      const to = words[side][first].index + words[side][first][0].length;
      nodes.push(text.slice(done, from), h(side ? "ins" : "del", null, text.slice(from, to)));
      done = to;
    }
    return [...nodes, text.slice(done)];
  });
}
