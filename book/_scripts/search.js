// Search the book's passages. passages.js calls this function with them.
function search(passages) {
  const query = (new URLSearchParams(location.search).get("q") ?? "").trim();
  document.querySelectorAll("input[name=q]").forEach((field) => (field.value = query));
  // Case, accents, dashes and the kind of apostrophe do not count. Every character keeps its place.
  const fold = (text) => text.replace(/[^\0-\x7f]/g, (letter) => letter.normalize("NFD")[0])
    .toLowerCase().replace(/[\p{Pd}−\s]/gu, " ").replace(/[‘’ʼ´]/g, "'");
  // Neither does the punctuation around a word.
  const phrase = fold(query.normalize()).replace(/\bfig\b\.?/, "figure").replace(/\btab\b\.?/, "table")
    .replace(/\b(table|figure|claim)(?=\d)/, "$1 ").split(" ")
    .map((word) => word.replace(/^[^\p{L}\p{N}]+|[^\p{L}\p{N}]+$/gu, "")).filter(Boolean).join(" ");
  if (!query) return;

  // A word matches by its stem. A number matches only whole, so that 2.2 does not find 12.25.
  const literal = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  const pattern = (word) => new RegExp(
    /^\d/.test(word)
      ? `(?<![\\w.])${literal(word)}(?!\\d)`
      : `(?<![a-z])${literal(word.replace(/(?<=[a-z]{4})(ing|ed|es|s)$|'s$/, "")).replace(/i[sz](?=[ea]|$)/, "i[sz]")}`,
    "g",
  );
  const words = phrase.split(" ").map(pattern);
  const count = (text, word) => text.match(word)?.length ?? 0;

  function score(passage) {
    const [title, text] = [passage.title, passage.text].map(fold);
    if (!phrase || !words.every((word) => count(`${title} ${text}`, word))) return 0;
    const named = title === phrase || title.replace(/^(table|figure|claim) |^.*\.(?=[a-z_]{2})/, "") === phrase;
    const byWord = words.map((word) => 20 * Math.min(count(title, word), 1) + Math.min(count(text, word), 5));
    return 1000 * named + 100 * title.includes(phrase) + 10 * text.includes(phrase)
      + byWord.reduce((sum, points) => sum + points);
  }

  function excerpt(text) {
    const found = [fold(text).indexOf(phrase), ...words.map((word) => fold(text).search(word))];
    const at = found.find((index) => index >= 0) ?? 0;
    const start = at < 70 ? 0 : text.indexOf(" ", at - 70) + 1;
    return (start ? "… " : "") + text.slice(start, start + 220) + (start + 220 < text.length ? " …" : "");
  }

  const hits = passages.map((passage) => ({ ...passage, points: score(passage) }))
    .filter((hit) => hit.points).sort((a, b) => b.points - a.points);
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  for (const hit of hits) {
    const entry = document.getElementById("passages").appendChild(make("li"));
    entry.append(
      make("a", { href: hit.address, textContent: hit.title }),
      make("small", { textContent: hit.page === hit.title ? "" : ` in ${hit.page}` }),
      make("p", { textContent: excerpt(hit.text) }),
    );
  }
  document.getElementById("search-count").textContent =
    `${hits.length || "No"} ${hits.length === 1 ? "passage matches" : "passages match"} “${query}”.`;
}
