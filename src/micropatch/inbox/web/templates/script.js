"use strict";
// The pages work without this script. It remembers and counts the ticks, and adds shortcuts.

// Drop the notice from this page's address, and make a reload or Back fetch it with a plain GET.
if (document.body.dataset.address) history.replaceState(null, "", document.body.dataset.address);
// A page that the browser restores from its cache may offer records that are closed by now.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// The second half of a double click can land on the next page, and decide a record unseen.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button[name=do]")) event.preventDefault();
});

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

for (const fieldset of all("fieldset")) {
  const typed = fieldset.querySelector(".typed");
  if (!typed) continue;
  // A question takes either a choice or a typed value, so giving one clears the other.
  fieldset.addEventListener("input", ({ target }) => {
    if (target !== typed) typed.value = "";
    else for (const pick of all("[name^=pick]", fieldset)) {
      if (pick.type === "radio") pick.checked = false;
      else pick.value = "";
    }
  });
  typed.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    typed.form.querySelector("[value=answer]").click();
  });
}

const group = document.querySelector("form[data-group]");
if (group) {
  const boxes = all("[type=checkbox]", group);
  const storageKey = "ticks " + group.dataset.group;
  const ticks = JSON.parse(sessionStorage.getItem(storageKey) ?? "{}");

  function showCount() {
    const ticked = boxes.filter((box) => box.checked).length;
    for (const label of all(".ticked")) label.textContent = `${ticked} of ${boxes.length} ticked`;
    const answer = group.querySelector("[value=answer]");
    if (answer) answer.textContent = `Answer ${ticked} record${ticked === 1 ? "" : "s"}`;
  }

  function remember() {
    for (const box of boxes) ticks[box.dataset.input] = box.checked;
    sessionStorage.setItem(storageKey, JSON.stringify(ticks));
    showCount();
  }

  for (const box of boxes) {
    box.checked = ticks[box.dataset.input] ?? box.checked;
    box.addEventListener("change", remember);
  }
  for (const button of all("[data-tick]")) {
    const { tick, word } = button.dataset;
    button.hidden = false;
    button.addEventListener("click", () => {
      for (const box of boxes) box.checked = tick === "word" ? box.dataset.word === word : tick === "all";
      remember();
    });
  }
  showCount();
}
