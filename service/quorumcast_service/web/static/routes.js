// The page's own addresses: #/SECTION/ID?QUERY. Names and job ids need no escaping.

/** A query string, without the values that are absent. A list repeats its name. */
export function query(values = {}) {
  const pairs = Object.entries(values).flatMap(([name, value]) =>
    [value ?? []].flat().map((each) => [name, each]),
  );
  const text = String(new URLSearchParams(pairs));
  return text && `?${text}`;
}

export function currentRoute() {
  const [, section = "", id, rest] = location.hash.match(/^#\/(\w*)\/?(\w[\w.-]*)?(\?.*)?/) ?? [];
  return { section, id, params: Object.fromEntries(new URLSearchParams(rest)) };
}

export const modelAddress = (name, params) => `#/models/${name}${query(params)}`;
export const jobAddress = (id, params) => `#/jobs/${id}${query(params)}`;
export const jobsAddress = (params) => `#/jobs${query(params)}`;
