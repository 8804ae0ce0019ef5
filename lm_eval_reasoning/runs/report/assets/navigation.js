const started = new Set();

function showSection() {
  const sections = [...document.querySelectorAll("main > section")];
  const wanted = sections.find((section) => `#${section.id}` === location.hash) ?? sections[0];
  for (const section of sections) section.hidden = section !== wanted;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${wanted.id}` ? "page" : null;
  }
  scrollTo(0, 0);
  const samples = wanted.querySelector(".samples");
  if (samples && !started.has(samples)) {
    started.add(samples);
    SampleBrowser.start(samples);
  }
}

addEventListener("hashchange", showSection);
showSection();
