// Regenerates the files under models/: `npm run models [-- AREA | AREA/SCRIPT ...]`.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { runPython } from './python.js';

const scripts = readdirSync(join(__dirname, '..', 'models'), { recursive: true, encoding: 'utf8' })
  .flatMap((path) => /^([^/]+\/[^_/][^/]*)\.py$/.exec(path)?.[1] ?? [])
  .sort();

function scriptsNamed(name: string): string[] {
  const found = scripts.filter((script) => script === name || script.startsWith(`${name}/`));
  if (found.length > 0) return found;
  console.error(`No area or script is named '${name}'. There are: ${scripts.join(', ')}`);
  process.exit(2);
}

const names = process.argv.slice(2);
// The exporters in models/real download weights and commit nothing, so they run only when named.
const chosen = names.length > 0 ? names.flatMap(scriptsNamed) : scripts.filter((name) => !name.startsWith('real/'));
for (const script of chosen) {
  console.log(`models/${script}.py`);
  runPython(`models/${script}.py`);
}
