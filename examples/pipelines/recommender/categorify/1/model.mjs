// Turns string columns into the ids that the model was trained on. An unknown string becomes 0.
import { readFileSync } from 'node:fs';

/** @type {Record<string, Record<string, number>>} */
const categories = JSON.parse(readFileSync(new URL('categories.json', import.meta.url), 'utf8'));

/** @param {string} kind */
function lookupOf(kind) {
  const ids = new Map(Object.entries(categories[kind] ?? {}));
  return (/** @type {string} */ name) => ids.get(name) ?? 0;
}

const [userId, itemId, tagId] = [lookupOf('user'), lookupOf('item'), lookupOf('tag')];

/** @param {{ user: string[], history: string[], tags: string[] }} columns */
export default ({ user, history, tags }) => ({
  user_ids: user.map(userId),
  history_ids: history.map(itemId),
  tag_ids: tags.map(tagId),
});
