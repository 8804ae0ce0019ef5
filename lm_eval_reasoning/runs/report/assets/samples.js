const PAGE_SIZE = 20;
const FULL_SCORE = 10000;

// Each is given the two runs' scores and answers. A document with no score is null.
const FILTERS = {
  all: () => true,
  wrong: (one) => one.score !== null && one.score < 1,
  right: (one) => one.score === 1,
  answers: (one, other) => one.answer !== other.answer,
  scores: (one, other) => bothScored(one, other) && one.score !== other.score,
  better: (one, other) => bothScored(one, other) && one.score > other.score,
  worse: (one, other) => bothScored(one, other) && one.score < other.score,
};

function bothScored(one, other) {
  return one.score !== null && other.score !== null;
}

async function unpack(holder) {
  const text = atob(holder.textContent);
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
}

class SampleBrowser {
  static async start(root) {
    const [index, ...blocks] = root.querySelectorAll("script");
    new SampleBrowser(root, JSON.parse(await unpack(index)), blocks).filter();
  }

  constructor(root, index, blocks) {
    Object.assign(this, { root, index, blocks });
    this.controls = Object.fromEntries([...root.querySelectorAll("[name]")].map((own) => [own.name, own]));
    const { first, second, metric, search, previous, next } = this.controls;
    const options = (names) => names.map((name, place) => new Option(name, place));
    first.append(...options(index.runs));
    second.append(new Option("no other run", ""), ...options(index.runs));
    metric.append(...options(index.metrics.map(([name]) => name)));
    metric.parentElement.hidden = !index.metrics.length;
    for (const menu of root.querySelectorAll("select")) menu.addEventListener("change", () => this.filter());
    search.addEventListener("input", () => this.filter());
    previous.addEventListener("click", () => this.show(this.start - PAGE_SIZE));
    next.addEventListener("click", () => this.show(this.start + PAGE_SIZE));
  }

  outcome(run, place) {
    const scores = this.index.metrics[this.controls.metric.value]?.[1];
    const score = scores?.[run][place] ?? null;
    return { answer: this.index.answers[run][place], score: score && score / FULL_SCORE };
  }

  filter() {
    const { first, second, show, search } = this.controls;
    this.runs = [first.value, second.value].filter(Boolean).map(Number);
    for (const option of show.options) {
      const needsScores = !["all", "answers"].includes(option.value);
      option.disabled = FILTERS[option.value].length > this.runs.length
        || (needsScores && !this.index.metrics.length);
    }
    if (show.selectedOptions[0].disabled) show.value = "all";
    const [wanted, words] = [FILTERS[show.value], search.value.toLowerCase()];
    this.places = [...this.index.documents.keys()].filter((place) => {
      const outcomes = this.runs.map((run) => this.outcome(run, place));
      const texts = [...this.index.documents[place].slice(1), ...outcomes.map((own) => own.answer)];
      return wanted(...outcomes) && (!words || texts.join("\n").toLowerCase().includes(words));
    });
    this.show(0);
  }

  show(start) {
    this.start = start;
    const page = this.places.slice(start, start + PAGE_SIZE);
    this.root.querySelector("output").value = page.length
      ? `${start + 1} to ${start + page.length} of ${this.places.length}` : "No documents match.";
    this.controls.previous.disabled = start === 0;
    this.controls.next.disabled = start + PAGE_SIZE >= this.places.length;
    this.root.querySelector(".documents").replaceChildren(...page.map((place) => this.entry(place)));
  }

  entry(place) {
    const [id, question, target, cluster] = this.index.documents[place];
    const about = [target && `Target: ${target}`, cluster && `Cluster: ${cluster}`].filter(Boolean);
    const entry = element("details", "document", element("summary", "",
      element("span", "limits", id),
      element("span", "", question, element("small", "", about.join(" · "))),
      this.runs.map((run) => outcomeView(this.outcome(run, place))),
    ));
    entry.addEventListener("toggle", async () => entry.append(...await this.body(place)), { once: true });
    return entry;
  }

  async body(place) {
    const [runs, size] = [this.runs, this.index.block];
    const block = this.blocks[Math.floor(place / size)];
    if (!block) return [element("p", "about", "The page had no room for this prompt. It is in the log.")];
    const [fields, ...details] = JSON.parse((await unpack(block)).split("\n")[place % size]);
    const views = runs.map((run) => runView(this.index.runs[run], details[run]));
    return [element("div", "runs", views), fieldsView("The document's fields", fields)];
  }
}

function outcomeView({ score, answer }) {
  const [kind, sign] = { 0: ["wrong", "✗"], 1: ["right", "✓"] }[score] ?? ["", score && shown(score)];
  return element("span", "answer", score !== null && element("span", `score ${kind}`, sign), answer);
}
