// What style sheets cannot do alone: fit wide tables and formulas, and tidy up the theme.

const PAPER_WIDTH = 640; // CSS pixels between the margins of an A4 or Letter page
const SMALLEST_ON_SCREEN = 0.8;

// Call `changed` once the element is laid out, and whenever it has a new width, as on a turned phone.
function onNewWidth(element, changed) {
  let width;
  new ResizeObserver(() => {
    if (element.offsetWidth && width !== element.offsetWidth) requestAnimationFrame(changed);
    width = element.offsetWidth;
  }).observe(element);
}

// Shrink what is a little too wide. What is wider still scrolls, and says so. Paper cannot scroll.
function fitWide(within = document) {
  for (const box of within.querySelectorAll("div.numbers, div.math, .pst-scrollable-table-container")) {
    const content = box.querySelector("table, mjx-container");
    if (!content || !box.clientWidth) continue;
    const cue = box.previousElementSibling?.matches(".scroll-cue") && box.previousElementSibling;
    box.classList.add("wide", "measuring");
    const needed = content.getBoundingClientRect().width + 8;
    box.classList.remove("measuring");
    const room = box.clientWidth - (box.querySelector(".eqno") ? 32 : 0);
    const fit = Math.min(1, room / needed);
    box.style.setProperty("--screen-fit", Math.max(fit, SMALLEST_ON_SCREEN));
    box.style.setProperty("--paper-fit", Math.min(1, (PAPER_WIDTH - (box.clientWidth - room)) / needed));
    const scrolls = box.scrollWidth > box.clientWidth + 1;
    if (scrolls && !cue) {
      box.insertAdjacentHTML("beforebegin", '<p class="scroll-cue">Scroll sideways to see it all →</p>');
      box.tabIndex = 0;
    } else if (cue && !scrolls) cue.remove();
  }
}

// Formulas and tables change the page's height, so go to the address's anchor once more.
async function settle() {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  const target = location.hash && document.getElementById(decodeURIComponent(location.hash.slice(1)));
  const arriving = performance.getEntriesByType("navigation")[0]?.type === "navigate";
  fitWide();
  if (target && arriving) target.scrollIntoView({ behavior: "instant" });
  document.documentElement.dataset.settled = "";
}

addEventListener("load", settle);
// The text's width changes with the window, and also while a sidebar slides in or out.
addEventListener("load", () => document.querySelectorAll("article").forEach((text) => onNewWidth(text, () => fitWide())));
document.addEventListener("toggle", (event) => fitWide(event.target), true);

// On a phone the contents are a drawer, which would keep covering the section that was chosen.
document.addEventListener("click", (event) => event.target.closest("dialog a[href]")?.closest("dialog").close());

// A phone would show a picture's own file just as small, so there a tap enlarges it in place.
document.addEventListener("click", (event) => {
  const picture = event.target.closest("a.picture");
  if (!picture || !matchMedia("(max-width: 540px)").matches) return;
  event.preventDefault();
  picture.classList.toggle("enlarged");
});

// Paper is white and has nothing to unfold.
let restore = () => {};
addEventListener("beforeprint", () => {
  const root = document.documentElement, theme = root.dataset.theme;
  const folded = document.querySelectorAll("details:is(.solution, .evidence):not([open])");
  root.dataset.theme = "light";
  folded.forEach((part) => (part.open = true));
  restore = () => {
    root.dataset.theme = theme;
    folded.forEach((part) => (part.open = false));
  };
});
addEventListener("afterprint", () => restore());
