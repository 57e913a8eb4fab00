// The server renders and escapes all HTML. Text that is put together here goes in as text.

const POLL_MS = 500;
const TYPING_MS = 250;
const $ = (id) => document.getElementById(id);
const form = $("form");
const fields = form.elements;
const address = (path) => path + location.search;
const pause = (millis) => new Promise((resolve) => setTimeout(resolve, millis));
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const notice = (text, ...more) => {
  const paragraph = element("p", { className: "panel empty" });
  paragraph.append(text, ...more);
  return paragraph;
};

/** Returns the answer, or nothing if mcpramp was not reached. */
async function ask(method, path, body) {
  try {
    const response = await fetch(address(path), { method, body: body && JSON.stringify(body) });
    if (!response.ok) throw new Error(await response.text());
    $("trouble").hidden = true;
    return await response.json();
  } catch (error) {
    const silence = "mcpramp does not answer. Start `mcpramp ui` again, and open the address that it prints.";
    Object.assign($("trouble"), { hidden: false, textContent: error instanceof TypeError ? silence : error.message });
  }
}

/** Changes only what differs, so that a selection, the focus and scrolling stay. */
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.childNodes.length !== fresh.childNodes.length || !old.cloneNode().isEqualNode(fresh.cloneNode())) return old.replaceWith(fresh);
  const children = [...fresh.childNodes];
  [...old.childNodes].forEach((child, index) => update(child, children[index]));
}

// The form

let tools = [];
let previews = 0;
let typing;
const typedParameters = new Map();

function values() {
  const parameters = [...$("parameters").querySelectorAll("input")].map((input) => [input.dataset.name, input.value]);
  return { ...Object.fromEntries(new FormData(form)), ramped: fields.ramped.checked, parameters: Object.fromEntries(parameters) };
}

function showWhatApplies() {
  const source = fields.source.value;
  const model = fields.model.value;
  const states = [source, `by-${model}`];
  if (source !== "scenario" && fields.tool.value) states.push("tool");
  if (model !== "scenario" && fields.ramped.checked) states.push("ramped");
  for (const part of form.querySelectorAll("[data-for]")) part.hidden = !part.dataset.for.split(" ").some((state) => states.includes(state));
}

/** Of several parameters, the one that the text names. */
function inputOf(field, text) {
  const inputs = [...form.querySelectorAll(`[aria-describedby~="${field}-mistake"]`)].filter((input) => !input.closest("[hidden]"));
  return inputs.find((input) => text.includes(`\`${input.dataset.name}\``)) ?? inputs[0];
}

/** A mistake whose field is not on the page goes above the buttons. */
function showMistakes(mistakes, takesFocus) {
  form.querySelectorAll(".mistake").forEach((place) => place.replaceChildren());
  form.querySelectorAll("[aria-invalid]").forEach((input) => input.removeAttribute("aria-invalid"));
  for (const [field, text] of Object.entries(mistakes ?? {})) {
    $(`${inputOf(field, text) ? field : "general"}-mistake`).append(text);
    inputOf(field, text)?.setAttribute("aria-invalid", "true");
  }
  if (takesFocus) form.querySelector("[aria-invalid]")?.focus();
}

const parameterKey = (name) => `${fields.scenario.value} ${name}`;

function showParameters(parameters) {
  const known = JSON.stringify([fields.scenario?.value, parameters]);
  if ($("parameters").dataset.known === known) return;
  $("parameters").dataset.known = known;
  $("parameters").replaceChildren(...parameters.map(({ name, usual, is_secret, reaches_this_machine }) => {
    const input = element("input", { value: typedParameters.get(parameterKey(name)) ?? "", placeholder: usual ?? "", disabled: reaches_this_machine });
    input.dataset.name = name;
    input.setAttribute("aria-describedby", "parameters-mistake");
    if (is_secret) input.type = "password";
    const hint = reaches_this_machine ? "part of a command or a file's name, so set in the scenario" : usual === null ? "required" : "optional";
    const label = element("label");
    label.append(name, " ", element("span", { className: "hint", textContent: hint }), input);
    return label;
  }));
}

async function preview() {
  const number = ++previews;
  const isBlank = fields.source.value === "url" && !fields.url.value.trim();
  const answer = isBlank ? { parameters: [] } : await ask("POST", "/preview", values());
  if (!answer || number !== previews) return;
  showParameters(answer.parameters ?? []);
  showMistakes(answer.mistakes);
  if (answer.html) $("preview").innerHTML = answer.html;
  else $("preview").replaceChildren(notice(isBlank ? "Type the URL of an MCP server to see the load here." : "Mend what is marked to see the load here."));
}

function describeTool() {
  const tool = tools.find(({ name }) => name === fields.tool.value);
  const caution = tool && !tool.annotations?.readOnlyHint ? "It is not marked read-only, so it may change things." : "";
  $("about-tool").textContent = tool ? `${tool.description ?? ""} ${caution}`.trim() : "";
  const { required, properties } = tool?.inputSchema ?? {};
  const blanks = { integer: 1, number: 1, boolean: false, array: [], object: {} };
  const needed = (Array.isArray(required) ? required : []).map((name) => [name, blanks[properties?.[name]?.type] ?? ""]);
  fields.args.value = needed.length ? JSON.stringify(Object.fromEntries(needed)) : "";
}

function offerTools(offered) {
  const chosen = offered.find(({ name }) => name === fields.tool.value);
  tools = offered;
  fields.tool.replaceChildren(fields.tool.options[0], ...tools.map(({ name }) => new Option(name, name)));
  fields.tool.value = chosen?.name ?? "";
  if (!chosen) describeTool();
  showWhatApplies();
}

/** Sends the form for a button, which says meanwhile what it waits for. Returns the answer if it has no mistake. */
async function submit(button, path, waiting) {
  if (button.ariaBusy) return;
  const label = button.textContent;
  Object.assign(button, { textContent: waiting, ariaBusy: "true" });
  clearTimeout(typing);
  await preview();
  const answer = await ask("POST", path, values());
  Object.assign(button, { textContent: label, ariaBusy: null });
  if (answer?.mistakes) showMistakes(answer.mistakes, true);
  else return answer;
}

form.oninput = ({ target }) => {
  if (["source", "server", "url"].includes(target.name)) offerTools([]);
  if (target.name === "source" && (target.value === "scenario" || fields.model.value === "scenario")) {
    fields.model.value = target.value === "scenario" ? "scenario" : "rate";
  }
  if (target.dataset.name) typedParameters.set(parameterKey(target.dataset.name), target.value);
  if (target.name === "scenario") showParameters([]);
  if (target.name === "tool") describeTool();
  showWhatApplies();
  $("trial").replaceChildren();
  clearTimeout(typing);
  typing = setTimeout(preview, TYPING_MS);
};

$("list-tools").onclick = async ({ target }) => {
  const answer = await submit(target, "/tools", "Listing…");
  if (!answer) return;
  offerTools(answer.tools);
  if (!fields.tool.value) $("about-tool").textContent = tools.length ? `The server lists ${tools.length}. Choose one.` : "The server lists no tool.";
  fields.tool.focus();
  preview();
};

$("try").onclick = async ({ target }) => {
  $("trial").innerHTML = (await submit(target, "/try", "Trying…"))?.html ?? "";
  $("trial").scrollIntoView({ block: "nearest" });
};

form.onsubmit = async (event) => {
  event.preventDefault();
  if (!(await submit($("start"), "/start", "Starting…"))) return;
  isAwaitingEnd = true;
  location.hash = "live";
};

// The other views

let visit = 0;
let isAwaitingEnd = false;
let refusal;

/** Fills a place with what the server renders, unless the user has gone elsewhere meanwhile. */
async function load(place, path, toNodes) {
  const own = visit;
  place.replaceChildren(notice("Loading…"));
  const answer = await ask("GET", path);
  if (own !== visit) return;
  if (!answer?.html) return place.replaceChildren(notice(Object.values(answer?.mistakes ?? {}).join(" ") || "It could not be loaded."));
  if (toNodes) place.replaceChildren(...toNodes(answer.html));
  else place.innerHTML = answer.html;
}

function linkExports(within, id) {
  for (const link of within.querySelectorAll("[data-export]")) link.href = address(`/runs/${encodeURIComponent(id)}/${link.dataset.export}`);
}

const views = {
  async new() {
    showWhatApplies();
    await preview();
    if (refusal) showMistakes(refusal, true);
    refusal = undefined;
  },

  async live() {
    const own = visit;
    $("news").replaceChildren(notice("Loading…"));
    for (; own === visit; await pause(POLL_MS)) {
      const news = await ask("GET", "/live");
      if (!news || own !== visit) continue;
      const wasAwaited = isAwaitingEnd;
      isAwaitingEnd = Boolean(news.html);
      Object.assign($("cancel"), { hidden: !news.html, textContent: news.stopping ? "Give up the calls in flight" : "Cancel" });
      if (news.html) update($("news"), Object.assign($("news").cloneNode(), { innerHTML: news.html }));
      else if (wasAwaited && news.ended) location.replace(`#run/${news.ended}`);
      else if (wasAwaited && news.refused) [refusal, location.hash] = [news.refused, "new"];
      else if (!$("news").querySelector("a")) {
        const last = news.ended ? [", or open ", element("a", { href: `#run/${news.ended}`, textContent: "the last report" })] : [];
        const state = news.refused ? `The last test did not start: ${Object.values(news.refused).join(" ")} ` : "No test is running. ";
        $("news").replaceChildren(notice(state, element("a", { href: "#new", textContent: "Start one" }), ...last, "."));
      }
    }
  },

  async history() {
    const own = visit;
    $("compare-two").disabled = true;
    await load($("runs"), "/runs");
    for (; own === visit; await pause(4 * POLL_MS)) {
      const isUndisturbed = !ticked().length && !$("confirm").open;
      const html = $("runs").querySelector("[data-running]") && isUndisturbed && (await ask("GET", "/runs"))?.html;
      if (html && !html.includes("data-running")) $("runs").innerHTML = html;
      for (const row of $("runs").querySelectorAll("[data-id]")) linkExports(row, row.dataset.id);
    }
  },

  async run(id) {
    linkExports($("run"), id);
    await load($("report"), `/runs/${encodeURIComponent(id)}`, (html) => new DOMParser().parseFromString(html, "text/html").querySelector("main").children);
  },

  compare: (ids) => load($("comparison"), `/compare/${encodeURIComponent(ids)}`),
};

function route() {
  const [wanted, argument] = location.hash.slice(1).split("/");
  const name = Object.hasOwn(views, wanted) ? wanted : "new";
  visit++;
  for (const view of Object.keys(views)) $(view).hidden = view !== name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  if (visit > 1) $(name).querySelector("h1[tabindex], .back").focus();
  scrollTo(0, 0);
  views[name](argument);
}

const ticked = () => [...$("runs").querySelectorAll(":checked")].map((box) => box.closest("tr").dataset.id);
$("runs").onchange = () => ($("compare-two").disabled = ticked().length !== 2);
// The older one is the baseline.
$("compare-two").onclick = () => (location.hash = `compare/${ticked().reverse()}`);
$("cancel").onclick = () => ask("POST", "/cancel");

$("runs").onclick = ({ target }) => {
  if (!target.matches("[data-delete]")) return;
  const { id, title } = target.closest("tr").dataset;
  $("doomed").textContent = title;
  $("confirm").returnValue = "";
  $("confirm").onclose = async () => {
    if ($("confirm").returnValue !== "delete") return;
    const answer = await ask("DELETE", `/runs/${encodeURIComponent(id)}`);
    if (answer?.mistakes) Object.assign($("trouble"), { hidden: false, textContent: Object.values(answer.mistakes).join(" ") });
    else if (answer) route();
  };
  $("confirm").showModal();
};

onhashchange = route;
if (!location.hash && (await ask("GET", "/live"))?.html) location.hash = "live";
else route();
