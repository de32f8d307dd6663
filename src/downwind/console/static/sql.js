// The query goes in the address, of which the server reads 64 KB.
const LONGEST_ADDRESS = 60_000;

const form = document.querySelector("#box");
const box = form.elements.q;

const checkLength = () => {
  const fits = new URLSearchParams({ q: box.value.replaceAll("\n", "\r\n") }).toString().length <= LONGEST_ADDRESS;
  box.setCustomValidity(fits ? "" : "The query is too long to go in the page's address. Run it with `downwind query`.");
};
box.addEventListener("input", checkLength);

box.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});

// Back may bring the page as it was left, with the next query typed above this one's answer.
addEventListener("pageshow", (event) => {
  if (event.persisted) form.reset();
  checkLength();
});
