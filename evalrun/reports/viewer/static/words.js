// Showing a text: its code apart from its prose, what differs from another, and what was searched for.

// Scripts without spaces are compared letter by letter.
const WORD = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]|(?:(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}])[\p{L}\p{M}\p{N}_'’])+|\S/gu;
const CODE_LINE = /^(?: {2,}|\t)(?![-*•] |\d+\. )\S|^\s*[|+┌├└│].*[|+┐┤┘│]\s*$|[{}[(;]\s*$|\S {3,}\S|\S\t+\S|^(?:def|class|import|from|function|const|SELECT|FROM|WHERE) /;
const RIGHT_TO_LEFT = /^\P{L}*[\p{sc=Hebrew}\p{sc=Arabic}]/u;
const MOST_EDITS = 600; // That are searched for at once.
const AROUND_A_CHANGE = { letters: 110, lines: 2 };

/** The index pairs of the words that both sides keep, in order. Myers's search, a stretch at a time. */
function commonWords(a, b) {
  const pairs = [];
  for (let [fromA, fromB] = [0, 0]; fromA < a.length && fromB < b.length; ) {
    // After d edits, reach[d][k + d] is how far into `a` the path on diagonal k has come.
    const reach = [];
    const comesDown = (d, k) => k === -d || (k < d && reach[d - 1][k + d - 2] < reach[d - 1][k + d]);
    const entry = (d, k) => (d === 0 ? 0 : comesDown(d, k) ? reach[d - 1][k + d] : reach[d - 1][k + d - 2] + 1);
    const [width, height] = [a.length - fromA, b.length - fromB];
    let best = { d: 0, k: 0, gone: -1 };
    for (let d = 0; d <= MOST_EDITS && best.gone < width + height; d++) {
      reach.push(new Int32Array(2 * d + 1));
      for (let k = -d; k <= d; k += 2) {
        let x = entry(d, k);
        while (x < width && x - k < height && a[fromA + x] === b[fromB + x - k]) x++;
        reach[d][k + d] = x;
        if (x <= width && x - k <= height && 2 * x - k > best.gone) best = { d, k, x, gone: 2 * x - k };
      }
    }
    const found = [];
    for (let { d, k } = best; d >= 0; k += d > 0 && comesDown(d, k) ? 1 : -1, d--) {
      for (let x = reach[d][k + d] - 1; x >= entry(d, k); x--) found.push([fromA + x, fromB + x - k]);
    }
    for (const pair of found.reverse()) pairs.push(pair);
    [fromA, fromB] = [fromA + best.x, fromB + best.x - best.k];
  }
  return pairs;
}

/** For each of two texts, the spans {from, to, tag} that the other lacks, whitespace included. */
function changesOf(...texts) {
  const words = texts.map((text) => [...text.matchAll(WORD)]);
  const spans = [[], []];
  let from = [0, 0];
  for (const pair of [...commonWords(...words.map((side) => side.map(([word]) => word))), null]) {
    const kept = pair?.map((index, side) => words[side][index]);
    const to = texts.map((text, side) => kept?.[side].index ?? text.length);
    const sameBlank = (a, b) => from[0] < to[0] && from[1] < to[1] && texts[0][a] === texts[1][b] && /\s/.test(texts[0][a]);
    while (sameBlank(...from)) from = from.map((at) => at + 1);
    while (sameBlank(to[0] - 1, to[1] - 1)) [to[0], to[1]] = [to[0] - 1, to[1] - 1];
    if (from[0] < to[0] || from[1] < to[1]) ["del", "ins"].forEach((tag, side) => spans[side].push({ from: from[side], to: to[side], tag }));
    from = kept?.map((word) => word.index + word[0].length);
  }
  return spans;
}

/** The long stretches between changes, which would push those out of sight. */
function foldsOf(text, changes) {
  const { letters, lines } = AROUND_A_CHANGE;
  const edges = [0, ...changes.flatMap(({ from, to }) => [from, to]), text.length];
  return changes.length === 0 ? [] : edges.flatMap((start, index) => {
    if (index % 2) return [];
    const same = text.slice(start, edges[index + 1]);
    const head = index === 0 ? "" : same.slice(0, letters).replace(/\s\S*$|[\ud800-\udbff]$/, "").split("\n").slice(0, lines).join("\n");
    const tail = index === edges.length - 2 ? "" : same.slice(-letters).replace(/^\S*\s|^[\udc00-\udfff]/, "").split("\n").slice(-lines).join("\n");
    const [from, to] = [start + head.length, start + same.length - tail.length];
    const hidden = text.slice(from, Math.max(from, to));
    return hidden.length > letters || hidden.split("\n").length > 2 * lines ? [{ from, to, tag: "fold" }] : [];
  });
}

/** A text cut into stretches {from, to, code}: code and tables, fenced or not, and the prose between. */
function stretchesOf(text) {
  if (/^\s*(\{\s*"|\[\s*[{"])/.test(text) && /[}\]]\s*$/.test(text)) return [{ from: 0, to: text.length, code: true }];
  const stretches = [];
  let fenced = false;
  for (const paragraph of text.split(/(?<=\n\n)(?!\n)/)) {
    const lines = paragraph.split(/(?<=\n)/);
    const written = lines.filter((line) => line.trim());
    const like = written.filter((line) => CODE_LINE.test(line)).length;
    const bare = like > 1 && 2 * like >= written.length && !paragraph.includes("```");
    for (const line of lines) {
      const fence = /^\s*(```|~~~)[^`]*$/.test(line);
      const code = fence || fenced || (bare && (CODE_LINE.test(line) || !RIGHT_TO_LEFT.test(line)));
      fenced = fenced !== fence;
      const last = stretches.at(-1);
      if (last?.code === code) last.to += line.length;
      else stretches.push({ from: last?.to ?? 0, to: (last?.to ?? 0) + line.length, code });
    }
  }
  return stretches;
}

/** A text as it was written. With `changes`, they are marked and the rest is folded until asked for. */
function textBlock(text, changes = []) {
  const block = h("div.text");
  const show = (spans) => put(block, stretchesOf(text).map(({ from, to, code }) => {
    const nodes = [];
    let done = from;
    for (const span of spans.filter((each) => each.from < to && each.to > from && each.from < each.to)) {
      const [start, end] = [Math.max(span.from, from), Math.min(span.to, to)];
      const own = text.slice(start, end);
      nodes.push(text.slice(done, start), span.tag === "fold"
        ? start === span.from && h("button.fold", { onclick: () => show(changes) }, `${count(span.to - span.from)} characters alike`)
        : h(`${span.tag}${own.trim() ? "" : own.includes("\n") ? ".break" : ".blank"}`, null, own));
      done = end;
    }
    nodes.push(text.slice(done, to));
    return nodes.some(Boolean) && h(code ? "div.code" : "div.prose", null, nodes);
  }));
  return show([...changes, ...foldsOf(text, changes)].sort((a, b) => a.from - b.from));
}

/** Letter case is ignored, and any whitespace is as good as any other. */
const soughtBy = (query = "") => query.trim() && new RegExp(`(${query.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+")})`, "iu");

/** Marks what was searched for, in all the text of an element. */
function markHits(element, sought) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const found = [];
  while (sought && walker.nextNode()) if (sought.test(walker.currentNode.data)) found.push(walker.currentNode);
  for (const node of found) node.replaceWith(h("span", null, node.data.split(sought).map((piece, index) => (index % 2 ? h("mark", null, piece) : piece))));
  return element;
}
