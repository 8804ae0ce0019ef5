// One run's prompts, passages, responses, votes and debate on one document.
function runView(name, run) {
  const several = run.prompt_count > 1;
  return element("div", "run",
    element("h4", "", name),
    run.error && element("p", "alert", `Unscored: ${run.error}`),
    run.prompts.map((prompt, place) =>
      promptView(prompt, several ? `Prompt ${place + 1} of ${run.prompt_count}` : "Prompt")),
    run.prompt_count > run.prompts.length && element("small", "", "The log has the other prompts."),
    run.votes?.length > 0 && part("Votes", votesView(run.votes)),
    fieldsView("Scores and details", { ...run.scores, ...run.details }),
  );
}

function promptView(prompt, title) {
  return [
    part([title, ...prompt.cuts].join(", "), element("pre", "prompt", prompt.text)),
    prompt.passages && part("Passages", element("ol", "passages", prompt.passages.map(passageView))),
    prompt.missed?.length > 0 && part("Gold facts not among them",
      element("ul", "missed", prompt.missed.map((fact) => element("li", "", fact)))),
    prompt.options && part("Log-likelihoods", tableView("options", prompt.options)),
    prompt.debate && debateView(prompt.debate),
    prompt.responses && responsesView(prompt),
  ];
}

function passageView([text, score, isGold, wasRead]) {
  const notes = [score !== null && shown(score), !wasRead && "not read in full"].filter(Boolean);
  return element("li", isGold ? "gold" : "",
    isGold && element("b", "", "gold: "), text, " ", element("span", "limits", notes.join(", ")));
}

function responsesView({ responses, clusters }) {
  const texts = (own) => own.map((text) => element("pre", "response", text || " "));
  if (!clusters.length) return part(responses.length > 1 ? "Responses" : "Response", texts(responses));
  // The first response is the single answer, and the clusters are those of the samples after it.
  const [answer, ...samples] = responses;
  const meanings = Map.groupBy(samples, (_, place) => clusters[place]);
  return [
    part("Response", texts([answer])),
    part("Samples, clustered by meaning", element("ol", "clusters",
      [...meanings.values()].map((own) => element("li", "", texts(own))))),
  ];
}

function debateView(turns) {
  return [...Map.groupBy(turns, (turn) => turn.round)].map(([round, own]) =>
    part(`Debate, round ${round}`, own.map((turn) => element("div", "turn",
      element("small", "", `${turn.agent}: ${turn.answer ?? "no answer"}`),
      element("pre", "", turn.text || " ")))));
}

function votesView(votes) {
  const counted = votes.filter(Array.isArray);
  const most = Math.max(...counted.map(([, count]) => count));
  const bar = (value) => Object.assign(element("meter"), { max: most, value });
  return tableView("votes", votes.map((vote) => (Array.isArray(vote) ? [...vote, bar(vote[1])] : vote)));
}

function fieldsView(title, fields) {
  return element("details", "", element("summary", "", title), tableView("", Object.entries(fields)));
}

function tableView(className, rows) {
  const cell = (value) => element("td", "", value instanceof Node ? value : shown(value));
  const cells = (row) => (Array.isArray(row) ? row : [row]).map(cell);
  return element("table", className, element("tbody", "", rows.map((row) => element("tr", "", cells(row)))));
}

function part(title, content) {
  return [element("h5", "", title), content];
}
