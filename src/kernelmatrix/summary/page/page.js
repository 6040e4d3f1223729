// Draws the table of tests, with its filters and its pager.
//
// Only one page of the table is in the document at a time. Text from tests is always inserted as text, never as HTML.
//
// script_data.py writes the data. A row is a test's index, and a column is a session's index.
//   outcomes   {name, glyph, fails} for each outcome
//   suites     the label of each suite
//   texts      each distinct reason, detail and output
//   patterns   each distinct {column: outcome's index}; a session that lacks the test has no entry
//   ids        by row: the test's id
//   suite      by row: an index into suites
//   pattern    by row: an index into patterns
//   differs    by row: "1" if the sessions do not all have the same outcome
//   nowhere    by row: "1" if the test ran in no session
//   sessions   by column: {name, said: {row: indexes into texts}, rerun: {suite's index: command without the test}}
"use strict";

const ROWS_PER_PAGE = 25;
const FILE_AND_NAME = /^(.*?::)?(.*)$/s;
const VARIANT_IN_SUITE_LABEL = /\[(.*)\]$/;
const SAFE_IN_SHELL = /^[\w@%+=:,./-]+$/;

const byId = (id) => document.getElementById(id);
const form = byId("filters");
const fields = form.elements;
const data = JSON.parse(byId("data").textContent);
const sessions = data.sessions.map((session, column) => ({
  column,
  name: session.name,
  explanations: session.said,
  rerunPrefixes: session.rerun,
}));
const sortedRows = rowsWithFailuresFirst();

let searchTexts = null; // by row; built at the first search
let matchingRows = [];
let pageStart = 0;

// Reading the data

// Return the test's outcome in a session, or undefined if the session lacks the test.
function outcomeOf(session, row) {
  const pattern = data.patterns[data.pattern[row]];
  return data.outcomes[pattern[session.column]];
}

// Return the test's reason, details and output, as far as it has them.
function explanationOf(session, row) {
  const indexes = session.explanations[row] ?? [];
  return indexes.map((index) => data.texts[index]);
}

function suiteLabelOf(row) {
  return data.suites[data.suite[row]];
}

function rowsWithFailuresFirst() {
  const outcomeFails = (index) => data.outcomes[index].fails;
  const patternFails = data.patterns.map((pattern) => Object.values(pattern).some(outcomeFails));
  const rowFails = (row) => patternFails[data.pattern[row]];
  const rows = [...data.ids.keys()];
  return [...rows.filter(rowFails), ...rows.filter((row) => !rowFails(row))];
}

// Return the text that a search looks in for each row: the test's id and its reasons, in lower case.
function buildSearchTexts() {
  const texts = [...data.ids];
  for (const session of sessions) {
    for (const row in session.explanations) {
      const reason = data.texts[session.explanations[row][0]];
      if (!texts[row].includes(reason)) texts[row] += ` ${reason}`;
    }
  }
  return texts.map((text) => text.toLowerCase());
}

// Filtering and paging

// Return, for each pattern, whether it has the chosen outcome in the chosen session. An empty choice means any.
function matchPatterns(chosenSession, chosenOutcome) {
  const cellMatches = ([column, outcome]) =>
    (!chosenSession || column === chosenSession) && (!chosenOutcome || outcome === Number(chosenOutcome));
  return data.patterns.map((pattern) => Object.entries(pattern).some(cellMatches));
}

function applyFilters() {
  const words = fields.words.value.toLowerCase().split(/\s+/).filter(Boolean);
  const suite = fields.suite.value;
  const onlyDiffering = fields.differs.checked;
  const onlyRanNowhere = fields.nowhere.checked;
  const patternMatches = matchPatterns(fields.session.value, fields.outcome.value);
  if (words.length) searchTexts ??= buildSearchTexts();

  matchingRows = sortedRows.filter(
    (row) =>
      (!suite || data.suite[row] === Number(suite)) &&
      (!onlyDiffering || data.differs[row] === "1") &&
      (!onlyRanNowhere || data.nowhere[row] === "1") &&
      patternMatches[data.pattern[row]] &&
      words.every((word) => searchTexts[row].includes(word)),
  );
  showPage(0);
}

const hasPreviousPage = () => pageStart > 0;
const hasNextPage = () => pageStart + ROWS_PER_PAGE < matchingRows.length;

function showPage(start) {
  pageStart = start;
  const rows = matchingRows.slice(start, start + ROWS_PER_PAGE);
  byId("rows").replaceChildren(...rows.map(createTestRow));
  byId("count").textContent = describePage(start, rows.length);
  // A button that is really disabled would lose the keyboard's focus.
  byId("previous").ariaDisabled = !hasPreviousPage();
  byId("next").ariaDisabled = !hasNextPage();
}

function describePage(start, length) {
  if (length === 0) return "No test matches";
  const format = (number) => number.toLocaleString("en");
  return `${format(start + 1)} to ${format(start + length)} of ${format(matchingRows.length)}`;
}

// Building the rows

function create(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createBadge(outcome) {
  const glyph = create("i", { ariaHidden: true }, outcome.glyph);
  return create("span", { className: `outcome ${outcome.name}` }, glyph, ` ${outcome.name}`);
}

// Return a test's row. A click on the test's name opens or closes a row of details below it.
function createTestRow(row) {
  const button = createTestButton(row);
  const cells = sessions.map((session) => createOutcomeCell(session, row));
  const tableRow = create("tr", {}, create("th", { scope: "row" }, button), ...cells);
  button.addEventListener("click", () => {
    const wasOpen = button.ariaExpanded === "true";
    button.ariaExpanded = !wasOpen;
    if (wasOpen) tableRow.nextSibling.remove();
    else tableRow.after(createDetailsRow(row));
  });
  return tableRow;
}

function createTestButton(row) {
  const [, file = "", name] = data.ids[row].match(FILE_AND_NAME);
  const button = create("button", { type: "button", className: "test", ariaExpanded: false });
  button.append(create("span", { className: "quiet" }, file), create("wbr", {}), name);
  const variant = suiteLabelOf(row).match(VARIANT_IN_SUITE_LABEL)?.[1];
  if (variant) button.append(" ", create("span", { className: "tag" }, variant));
  return button;
}

function createOutcomeCell(session, row) {
  const [reason = ""] = explanationOf(session, row);
  const cell = create("td", { title: reason });
  const outcome = outcomeOf(session, row);
  if (outcome) cell.append(createBadge(outcome));
  return cell;
}

// Return a row that has, for each session, the test's reason, details and output, and the command to run it again.
function createDetailsRow(row) {
  const cell = create("td", { colSpan: sessions.length + 1 });
  cell.append(create("p", { className: "quiet" }, `In the suite ${suiteLabelOf(row)}`));
  for (const session of sessions) {
    const outcome = outcomeOf(session, row);
    if (!outcome) continue;
    const [reason = "", ...details] = explanationOf(session, row);
    cell.append(create("p", {}, create("strong", {}, session.name), " ", createBadge(outcome), " ", reason));
    for (const text of details) {
      if (text) cell.append(create("pre", { tabIndex: 0 }, text));
    }
    const prefix = session.rerunPrefixes[data.suite[row]];
    if (prefix) {
      cell.append(create("pre", { className: "command", tabIndex: 0 }, `${prefix} ${shellQuote(data.ids[row])}`));
    }
  }
  return create("tr", { className: "more" }, cell);
}

function shellQuote(text) {
  if (SAFE_IN_SHELL.test(text)) return text;
  const escaped = text.replaceAll("'", `'"'"'`);
  return `'${escaped}'`;
}

// Connecting the controls

function addOptions(select, labels) {
  select.append(...labels.map((label, index) => new Option(label, index)));
}

addOptions(fields.session, sessions.map((session) => session.name));
addOptions(fields.suite, data.suites);
addOptions(fields.outcome, data.outcomes.map((outcome) => outcome.name));

form.addEventListener("input", applyFilters);
form.addEventListener("submit", (event) => event.preventDefault());
byId("previous").addEventListener("click", () => {
  if (hasPreviousPage()) showPage(pageStart - ROWS_PER_PAGE);
});
byId("next").addEventListener("click", () => {
  if (hasNextPage()) showPage(pageStart + ROWS_PER_PAGE);
});

// A click on a cell of "What ran where" shows the tests of that session and suite.
byId("grid").addEventListener("click", (event) => {
  const cell = event.target.closest(".cell");
  if (!cell) return;
  form.reset();
  fields.session.value = cell.dataset.session;
  fields.suite.value = cell.dataset.suite;
  applyFilters();
});

// The "/" key moves to the search field.
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== fields.words && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    fields.words.focus();
  }
});

applyFilters();
