// The pages work without this. It adds dropping a file, the upload's progress, and states that keep up to date.
"use strict";

const POLL_MS = 1000;
const byId = (id) => document.getElementById(id);
const announce = (text) => (byId("announcer").textContent = text);
const parse = (html) => new DOMParser().parseFromString(html, "text/html");

function enhanceUpload(form) {
  const [chooser, sending, refusal] = ["file", "sending", "refusal"].map(byId);
  const [bar, figure, cancel] = sending.children;

  function refuse(text) {
    refusal.hidden = false;
    refusal.textContent = text;
  }

  function showProgress({ loaded, total }) {
    bar.value = Math.floor((100 * loaded) / total);
    figure.textContent = `${bar.value}%`;
  }

  function send() {
    const [file] = chooser.files;
    if (file.size > Number(chooser.dataset.mostBytes)) return refuse(chooser.dataset.tooLarge);
    // fetch cannot report an upload's progress.
    const request = new XMLHttpRequest();
    request.upload.onprogress = showProgress;
    request.onload = () => {
      if (request.status === 200) return location.assign(request.responseURL);
      const problem = parse(request.responseText).getElementById("problem");
      refuse(problem?.textContent ?? `The upload was refused, with status ${request.status}.`);
    };
    request.onerror = () => refuse("The file could not be read, or the server could not be reached. Try again.");
    request.onloadend = () => (sending.hidden = true);
    cancel.onclick = () => {
      request.abort();
      announce("The upload was cancelled");
      chooser.focus();
    };
    request.open("POST", form.action);
    request.send(new FormData(form));
    showProgress({ loaded: 0, total: 1 });
    refusal.hidden = true;
    sending.hidden = false;
    announce(`Uploading ${file.name}`);
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (sending.hidden) send();
  });

  // The whole page takes the drop: after a near miss, the browser would leave it to show the file.
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      form.classList.toggle("dragging", type === "dragover");
      if (type !== "drop" || !sending.hidden) return;
      if (event.dataTransfer.files.length !== 1) return refuse("Drop one file at a time.");
      chooser.files = event.dataTransfer.files;
      form.requestSubmit();
    });
  }
}

async function watch() {
  while (byId("live")?.hasAttribute("data-watch")) {
    await new Promise((resolve) => setTimeout(resolve, document.hidden ? 5 * POLL_MS : POLL_MS));
    let response, page;
    try {
      response = await fetch(location.href);
      page = parse(await response.text());
    } catch {
      continue; // the server may be restarting
    }
    if (response.status >= 500) continue;
    const [shown, fresh] = [byId("live"), page.getElementById("live")];
    if (!fresh) return location.reload(); // deleted, or logged out
    if (fresh.isEqualNode(shown)) continue;
    const focused = shown.contains(document.activeElement) && document.activeElement.href;
    shown.replaceWith(fresh);
    document.title = page.title;
    if (focused) [...fresh.querySelectorAll("a")].find((link) => link.href === focused)?.focus();
    announce(fresh.dataset.news);
  }
}

if (byId("upload")) enhanceUpload(byId("upload"));
watch();
