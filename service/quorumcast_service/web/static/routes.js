// The page's own addresses: #/SECTION/ID?QUERY. Names and job ids need no escaping.

/** A query string, without the values that are absent. */
export function query(values = {}) {
  const text = String(new URLSearchParams(Object.entries(values).filter(([, v]) => v != null)));
  return text && `?${text}`;
}

export function currentRoute() {
  const [, section = "", id, rest] = location.hash.match(/^#\/(\w*)\/?(\w[\w.-]*)?(\?.*)?/) ?? [];
  return { section, id, params: Object.fromEntries(new URLSearchParams(rest)) };
}

export const modelAddress = (name, params) => `#/models/${name}${query(params)}`;
export const jobAddress = (id, params) => `#/jobs/${id}${query(params)}`;
export const jobsAddress = (params) => `#/jobs${query(params)}`;
