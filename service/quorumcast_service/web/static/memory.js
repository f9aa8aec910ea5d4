// What a person has chosen on a view, kept while they look elsewhere and until the page is reloaded.

const kept = new Map();

/** The same object for the same keys. */
export function memoryOf(...keys) {
  const key = JSON.stringify(keys);
  if (!kept.has(key)) kept.set(key, {});
  return kept.get(key);
}
