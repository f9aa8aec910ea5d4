// The API key: asked for when the server wants one, and kept for this tab alone.

const STORED = "quorumcast.key";
const dialog = document.getElementById("key-dialog");
const input = document.getElementById("key");
const forget = document.getElementById("forget-key");

export const storedKey = () => sessionStorage.getItem(STORED);

/** Resolves to whether a key was given. Requests that are refused together share one dialog. */
export function askForKey() {
  if (!dialog.open) {
    document.getElementById("key-refused").hidden = !storedKey();
    dialog.returnValue = "";
    dialog.showModal();
  }
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "given"), { once: true });
  });
}

dialog.addEventListener("submit", () => {
  sessionStorage.setItem(STORED, input.value.trim());
  input.value = "";
  forget.hidden = false;
});

forget.hidden = !storedKey();
forget.addEventListener("click", () => {
  sessionStorage.clear();
  location.reload();
});
