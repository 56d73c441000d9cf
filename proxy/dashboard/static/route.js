// The page and its state, kept in the address: #/requests?tenant=…&id=…

import { query } from "./api.js";

export function route() {
  const [, page, search] = location.hash.match(/^#\/(\w*)\??(.*)$/) ?? [];
  return { page: page || "overview", params: Object.fromEntries(new URLSearchParams(search)) };
}

/** To a page of the same tenant. */
export function link(page, params = {}) {
  return `#/${page}?${query({ tenant: route().params.tenant, ...params })}`.replace(/\?$/, "");
}

/** To this page, with some of its state changed. */
export const changed = (params) => link(route().page, { ...route().params, ...params });

export const go = (params) => location.assign(changed(params));

/** Adds no step to the history, for what changes with each key or move. */
export const adjust = (params) => location.replace(changed(params));
