// The tab's own storage. A browser may refuse it, or have no room left.

export function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}
