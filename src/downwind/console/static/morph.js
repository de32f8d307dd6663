// Makes an element the same as a fresh copy by changing only what differs. Focus, typed text and scrolling stay.

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (old.hasAttribute("data-keep")) {
    // A script has drawn or changed it, from its `data-` attributes.
    Object.assign(old.dataset, fresh.dataset);
    if (fresh.ariaLabel) old.ariaLabel = fresh.ariaLabel;
  } else if (!old.isEqualNode(fresh)) {
    copyAttributes(old, fresh);
    morphChildren(old, fresh);
  }
}

// These are set by the reader, or by the graph's script.
const OWN = new Set(["open", "viewBox", "data-ready"]);

function copyAttributes(old, fresh) {
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && !OWN.has(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !OWN.has(name)) old.setAttribute(name, value);
  }
}

const kind = (node) => `${node.nodeName}#${node.id ?? ""}${node.dataset?.keep ?? "-"}`;

function morphChildren(parent, fresh) {
  const spare = Map.groupBy([...parent.childNodes], kind);
  const pairs = [...fresh.childNodes].map((child) => [spare.get(kind(child))?.shift(), child]);
  // First, so that what stays need not be moved past what goes. Moving an element takes its focus away.
  for (const left of [...spare.values()].flat()) left.remove();
  let place = parent.firstChild;
  for (const [old, child] of pairs) {
    if (old?.contains(document.activeElement)) place = old;
    if (old && old === place) place = place.nextSibling;
    else parent.insertBefore(old ?? child, place);
    if (old) morph(old, child);
  }
}
