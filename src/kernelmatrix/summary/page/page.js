// The table of tests. Only one page of it is ever in the document, and users' text only goes in as text.
"use strict";

const PAGE = 25;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const form = byId("filters");
const fields = form.elements;

let searchable = null;
let matches = [];
let start = 0;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A pattern gives an outcome's index for each session that has the test.
const patternOf = (row) => data.patterns[data.pattern[row]];
data.sessions.forEach((session, column) => (session.column = column));
const outcomeOf = (session, row) => data.outcomes[patternOf(row)[session.column]];
const saidOf = (session, row) => (session.said[row] ?? []).map((index) => data.texts[index]);
const failingPatterns = data.patterns.map((pattern) => Object.values(pattern).some((code) => data.outcomes[code].fails));
const failing = data.pattern.map((pattern) => failingPatterns[pattern]);
const rows = [...data.ids.keys()];
const failuresFirst = [...rows.filter((row) => failing[row]), ...rows.filter((row) => !failing[row])];

function searchText() {
  const texts = [...data.ids];
  for (const session of data.sessions) {
    for (const row in session.said) {
      const reason = data.texts[session.said[row][0]];
      if (!texts[row].includes(reason)) texts[row] += ` ${reason}`;
    }
  }
  return texts.map((text) => text.toLowerCase());
}

function filter() {
  const words = fields.words.value.toLowerCase().split(/\s+/).filter(Boolean);
  const [session, suite, outcome] = [fields.session.value, fields.suite.value, fields.outcome.value];
  const wanted = ([column, code]) => (!session || column === session) && (!outcome || code === Number(outcome));
  const wantedPatterns = data.patterns.map((pattern) => Object.entries(pattern).some(wanted));
  const [differs, nowhere] = [fields.differs.checked, fields.nowhere.checked];
  if (words.length) searchable ??= searchText();
  matches = failuresFirst.filter(
    (row) =>
      (!suite || data.suite[row] === Number(suite)) &&
      (!differs || data.differs[row] === "1") &&
      (!nowhere || data.nowhere[row] === "1") &&
      wantedPatterns[data.pattern[row]] &&
      words.every((word) => searchable[row].includes(word)),
  );
  show(0);
}

function show(from) {
  start = from;
  const shown = matches.slice(start, start + PAGE);
  const [first, last, total] = [start + 1, start + shown.length, matches.length].map((n) => n.toLocaleString("en"));
  byId("rows").replaceChildren(...shown.map(line));
  byId("count").textContent = shown.length ? `${first} to ${last} of ${total}` : "No test matches";
  // A button that is really disabled would drop the keyboard's focus.
  byId("previous").ariaDisabled = start === 0;
  byId("next").ariaDisabled = start + PAGE >= matches.length;
}

function badge(outcome) {
  const glyph = element("i", { ariaHidden: true }, outcome.glyph);
  return element("span", { className: `outcome ${outcome.name}` }, glyph, ` ${outcome.name}`);
}

function line(row) {
  const [, file, name] = data.ids[row].match(/^(.*?::)?(.*)$/s);
  const place = element("span", { className: "quiet" }, file ?? "");
  const variant = data.suites[data.suite[row]].match(/\[(.*)\]$/)?.[1];
  const tag = variant ? [" ", element("span", { className: "tag" }, variant)] : [];
  const button = element("button", { type: "button", className: "test", ariaExpanded: false });
  button.append(place, element("wbr", {}), name, ...tag);
  const cells = data.sessions.map((session) => {
    const outcome = outcomeOf(session, row);
    return element("td", { title: saidOf(session, row)[0] ?? "" }, outcome ? badge(outcome) : "");
  });
  const made = element("tr", {}, element("th", { scope: "row" }, button), ...cells);
  button.addEventListener("click", () => {
    const wasOpen = button.ariaExpanded === "true";
    button.ariaExpanded = !wasOpen;
    if (wasOpen) made.nextSibling.remove();
    else made.after(details(row));
  });
  return made;
}

function details(row) {
  const quoted = /^[\w@%+=:,./-]+$/.test(data.ids[row]) ? data.ids[row] : `'${data.ids[row].replaceAll("'", `'"'"'`)}'`;
  const suite = element("p", { className: "quiet" }, `In the suite ${data.suites[data.suite[row]]}`);
  const cell = element("td", { colSpan: data.sessions.length + 1 }, suite);
  for (const session of data.sessions.filter((each) => outcomeOf(each, row))) {
    const [reason, ...evidence] = saidOf(session, row);
    const rerun = session.rerun[data.suite[row]];
    cell.append(
      element("p", {}, element("strong", {}, session.name), " ", badge(outcomeOf(session, row)), " ", reason ?? ""),
      ...evidence.filter(Boolean).map((text) => element("pre", { tabIndex: 0 }, text)),
      rerun && element("pre", { className: "command", tabIndex: 0 }, `${rerun} ${quoted}`),
    );
  }
  return element("tr", { className: "more" }, cell);
}

const choices = { session: data.sessions.map((each) => each.name), suite: data.suites, outcome: data.outcomes.map((each) => each.name) };
for (const [name, labels] of Object.entries(choices)) {
  fields[name].append(...labels.map((label, index) => new Option(label, index)));
}
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
byId("previous").addEventListener("click", () => start > 0 && show(start - PAGE));
byId("next").addEventListener("click", () => start + PAGE < matches.length && show(start + PAGE));
byId("grid").addEventListener("click", (event) => {
  const cell = event.target.closest(".cell");
  if (!cell) return;
  form.reset();
  fields.session.value = cell.dataset.session;
  fields.suite.value = cell.dataset.suite;
  filter();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== fields.words && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    fields.words.focus();
  }
});
filter();
