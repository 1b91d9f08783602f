// The gallery of the batch report. User-supplied text is inserted only as text nodes.
"use strict";

const PAGE_SIZE = 60, RETRY_DELAY_MS = 100;
const FAT = 1, DENSE = 2, MUSCLE = 3;
// Colour-blind readers can distinguish these colours. `lineWidth` is in pixels, and is rounded up
// in an enlarged image.
const TISSUES = [
  { name: "breast", labels: [FAT, DENSE], colour: [86, 180, 233], fillOpacity: 0, lineWidth: 2 },
  { name: "muscle", labels: [MUSCLE], colour: [204, 121, 167], fillOpacity: 0.2, lineWidth: 2 },
  { name: "dense tissue", labels: [DENSE], colour: [230, 159, 0], fillOpacity: 0.25, lineWidth: 1.5 },
];
const FILTERS = {
  flag: (card) => (card.flags.length ? card.flags : ["no flag"]),
  class: (card) => [card.outcome],
  scanner: (card) => [card.scanner || "unknown"],
};

const getElement = (id) => document.getElementById(id);
const { cards, excluded, explanations } = JSON.parse(getElement("review").textContent);
// Images that this run excluded are marked initially, so that the saved table retains them.
const markedRows = new Map(excluded.map(({ key, row }) => [key, row]));
let filteredCards = cards, pageStart = 0, pageSize = PAGE_SIZE, viewerIndex = 0, hasUnsavedMarks = false;

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Rendering

function readPixels(source, width, height) {
  const context = createElement("canvas", { width, height }).getContext("2d", { willReadFrequently: true });
  context.drawImage(source, 0, 0, width, height);
  return context.getImageData(0, 0, width, height);
}

// Return RGBA data with one tissue's mask in each colour channel, resized with interpolation.
function resizeMasks(labelMap, width, height) {
  const masks = readPixels(labelMap, labelMap.width, labelMap.height);
  for (let offset = 0; offset < masks.data.length; offset += 4) {
    const label = masks.data[offset];
    for (let channel = 0; channel < TISSUES.length; channel++) {
      masks.data[offset + channel] = TISSUES[channel].labels.includes(label) ? 255 : 0;
    }
  }
  const canvas = createElement("canvas", { width: labelMap.width, height: labelMap.height });
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(masks, 0, 0);
  return readPixels(canvas, width, height).data;
}

// The overlay is rendered at its display size, because scaling would drop or blur its lines.
function renderOverlay(labelMap, container) {
  const scale = Math.min(container.clientWidth / labelMap.width, container.clientHeight / labelMap.height) || 1;
  const width = Math.ceil(labelMap.width * scale), height = Math.ceil(labelMap.height * scale);
  const masks = resizeMasks(labelMap, width, height), overlay = new ImageData(width, height);
  TISSUES.forEach(({ colour, fillOpacity, lineWidth }, channel) => {
    const step = scale > 1 ? Math.ceil(lineWidth) : Math.floor(lineWidth);
    const isOutside = (x, y) =>
      x >= 0 && y >= 0 && x < width && y < height && masks[4 * (y * width + x) + channel] < 128;
    for (let y = 0; y < height; y++) {
      for (let x = 0; x < width; x++) {
        if (isOutside(x, y)) continue;
        const isEdge =
          isOutside(x - step, y) || isOutside(x + step, y) || isOutside(x, y - step) || isOutside(x, y + step);
        if (!isEdge && !fillOpacity) continue;
        const offset = 4 * (y * width + x);
        overlay.data.set(colour, offset);
        overlay.data[offset + 3] = 255 * (isEdge ? 1 : fillOpacity);
      }
    }
  });
  const canvas = createElement("canvas", { width, height });
  canvas.getContext("2d").putImageData(overlay, 0, 0);
  return canvas;
}

function renderImage(card, container) {
  const dataBlock = getElement(`thumbnail-${card.row}`);
  container.currentCard = card;
  if (document.readyState === "loading" && !dataBlock?.nextSibling) {
    container.replaceChildren();
    setTimeout(() => container.currentCard === card && renderImage(card, container), RETRY_DELAY_MS);
    return;
  }
  const [imageUrl, labelMapUrl] = dataBlock.textContent.split(" ");
  const image = createElement("img", { src: imageUrl, alt: `Row ${card.row}` });
  container.replaceChildren(image);
  const onload = ({ target }) => image.isConnected && image.after(renderOverlay(target, container));
  createElement("img", { onload, src: labelMapUrl });
}

// Only tiles near the viewport hold images, regardless of the page size.
const tileObserver = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) renderImage(target.card, target.container);
      else target.container.replaceChildren();
    }
  },
  { rootMargin: "600px" },
);

// Gallery

function formatSummary(card) {
  const parts = [`${card.density.toFixed(0)}% dense`];
  if (card.p !== null) parts.unshift(`Class ${card.outcome} (p ${card.p.toFixed(2)})`);
  else if (card.outcome !== "ok") parts.unshift(card.outcome);
  return parts.join(", ");
}

function createTile(card, index) {
  const container = createElement("button", { className: "stack", onclick: () => openViewer(index) });
  container.setAttribute("aria-label", `Enlarge row ${card.row}`);
  const checkbox = createElement("input", { type: "checkbox", onchange: () => setMark(card, checkbox.checked) });
  const flags = card.flags.map((flag) => createElement("div", { className: "warning", title: explanations[flag] }, flag));
  const summary = createElement("div", {}, formatSummary(card));
  const caption = createElement("figcaption", {}, createElement("label", {}, checkbox, " Bad"));
  caption.append(createElement("b", {}, `Row ${card.row}`), ` ${card.view}`, summary, ...flags);
  const figure = createElement("figure", { card, container, checkbox }, container, caption);
  tileObserver.observe(figure);
  return figure;
}

function renderPage(start) {
  pageStart = start;
  const end = Math.min(start + pageSize, filteredCards.length), tiles = document.createDocumentFragment();
  tileObserver.disconnect();
  for (let index = start; index < end; index++) tiles.append(createTile(filteredCards[index], index));
  getElement("gallery").replaceChildren(tiles);
  getElement("position").textContent = end ? `${start + 1}–${end} of ${filteredCards.length}` : "No image matches";
  getElement("back").disabled = start === 0;
  getElement("forward").disabled = end === filteredCards.length;
  getElement("show-all").textContent = pageSize === PAGE_SIZE ? "Show all" : "Show pages";
  renderMarks();
}

function changePage(pageOffset) {
  renderPage(pageStart + pageOffset * pageSize);
  scrollBy(0, getElement("gallery").getBoundingClientRect().top - getElement("bar").offsetHeight);
}

function applyFilters() {
  const row = getElement("row").valueAsNumber, onlyMarked = getElement("only-marked").checked;
  filteredCards = cards.filter((card) => (!row || card.row === row) && (!onlyMarked || markedRows.has(card.key)));
  for (const [id, getValues] of Object.entries(FILTERS)) {
    const { value } = getElement(id);
    if (value) filteredCards = filteredCards.filter((card) => getValues(card).includes(value));
  }
  renderPage(0);
}

function setOverlayVisible(isVisible) {
  document.body.classList.toggle("overlay-hidden", !isVisible);
  getElement("overlay").checked = getElement("viewer-overlay").checked = isVisible;
}

// Viewer

function openViewer(index) {
  const card = filteredCards[index];
  if (!card) return;
  viewerIndex = index;
  if (!getElement("viewer").open) getElement("viewer").showModal();
  renderImage(card, getElement("viewer-image"));
  const scanner = card.scanner && `scanner ${card.scanner}`;
  const metadata = [`Row ${card.row}`, card.view, formatSummary(card), scanner, `mask: ${card.mask}`];
  const lines = [metadata.filter(Boolean).join(" · "), card.reason];
  lines.push(...card.flags.map((flag) => `${flag}: ${explanations[flag]}`));
  getElement("viewer-text").replaceChildren(...lines.filter(Boolean).map((line) => createElement("p", {}, line)));
  getElement("viewer-mark").checked = markedRows.has(card.key);
}

const KEY_HANDLERS = {
  arrowleft: () => openViewer(viewerIndex - 1),
  arrowright: () => openViewer(viewerIndex + 1),
  o: () => getElement("viewer-overlay").click(),
  x: () => getElement("viewer-mark").click(),
};

// Exclusion marks

function setMark(card, isMarked) {
  if (isMarked) markedRows.set(card.key, card.row);
  else markedRows.delete(card.key);
  hasUnsavedMarks = true;
  renderMarks();
}

function renderMarks() {
  for (const figure of getElement("gallery").children) {
    figure.checkbox.checked = figure.classList.toggle("marked", markedRows.has(figure.card.key));
  }
  getElement("save").textContent = `Save ${markedRows.size} marked as exclude.csv`;
  getElement("save").disabled = !markedRows.size;
}

function saveExclusions() {
  const lines = [...markedRows].sort((a, b) => a[1] - b[1]).map(([key, row]) => `${row},${key}\r\n`);
  const href = URL.createObjectURL(new Blob(["row,key\r\n", ...lines], { type: "text/csv" }));
  createElement("a", { href, download: "exclude.csv" }).click();
  hasUnsavedMarks = false;
}

// Initialisation

for (const [id, getValues] of Object.entries(FILTERS)) {
  const counts = new Map();
  for (const value of cards.flatMap(getValues)) counts.set(value, (counts.get(value) ?? 0) + 1);
  const values = [...counts.keys()].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const options = values.map((value) => new Option(`${value} (${counts.get(value)})`, value));
  getElement(id).append(new Option("all", ""), ...options);
  getElement(id).onchange = applyFilters;
}
for (const { name, colour } of TISSUES) {
  getElement("key").append(createElement("i", { style: `background: rgb(${colour})` }), name);
}
getElement("row").oninput = getElement("only-marked").onchange = applyFilters;
getElement("overlay").onchange = getElement("viewer-overlay").onchange = ({ target }) => setOverlayVisible(target.checked);
getElement("back").onclick = () => changePage(-1);
getElement("forward").onclick = () => changePage(1);
getElement("show-all").onclick = () => {
  pageSize = pageSize === PAGE_SIZE ? Infinity : PAGE_SIZE;
  renderPage(0);
};
getElement("save").onclick = saveExclusions;
getElement("viewer-back").onclick = KEY_HANDLERS.arrowleft;
getElement("viewer-forward").onclick = KEY_HANDLERS.arrowright;
getElement("viewer-close").onclick = () => getElement("viewer").close();
getElement("viewer-mark").onchange = ({ target }) => setMark(filteredCards[viewerIndex], target.checked);
getElement("viewer").onkeydown = (event) => event.ctrlKey || event.metaKey || KEY_HANDLERS[event.key.toLowerCase()]?.();
addEventListener("beforeunload", (event) => hasUnsavedMarks && markedRows.size && event.preventDefault());
setOverlayVisible(getElement("overlay").checked);
applyFilters();
