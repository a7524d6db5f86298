// A click on a line of the source leaves only the findings that mention it.
const filter = document.getElementById("filter");
const findingsOf = new Map();
for (const link of document.querySelectorAll("article a.op")) {
  const line = document.getElementById(link.hash.slice(1));
  if (!findingsOf.has(line)) findingsOf.set(line, new Set());
  findingsOf.get(line).add(link.closest("article"));
}

let chosen = null;
function choose(line) {
  chosen?.classList.remove("chosen");
  chosen = line;
  chosen?.classList.add("chosen");
  for (const finding of document.querySelectorAll("article"))
    finding.hidden = chosen !== null && !findingsOf.get(chosen).has(finding);
  filter.hidden = chosen === null;
  filter.querySelector("b").textContent = chosen?.cells[0].textContent ?? "";
}

for (const line of findingsOf.keys()) {
  line.classList.add("known");
  line.addEventListener("click", () => choose(line === chosen ? null : line));
}
filter.querySelector("button").addEventListener("click", () => choose(null));
