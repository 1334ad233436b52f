// Compiles each `js` and `ts` block of the manual under strict TypeScript, and runs those that can run in a checkout.
//
// The package's `load` cannot know a model's types, so its results are `unknown`, and the manual tells TypeScript users
// to generate a loader with `types`. Here a `load` without type arguments has the types of that generated loader.
import { rmSync, writeFileSync } from 'node:fs';
import { join, parse } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { generateModule } from '../../dist/cli/types/module.js';
import { loadSync } from '../../dist/index.js';
import { modelPath, runNodeWith } from '../helpers/index.js';
import { compileProject, createProject } from '../helpers/typescript-project.js';
import { ABSENT_MODELS, withContext } from './example-context.js';
import { CODE_BLOCK, pages, read } from './pages.js';

const SIGNATURE = /^[\w.]+(<.*>)?\(.*\): /;
const COMMITTED_MODEL = /(?<=\bload(?:<.*>)?\(')models\/[^']+/g;

const examples = pages.flatMap((page) =>
  [...read(page).matchAll(CODE_BLOCK)]
    .filter(([, language, source]) => ['js', 'ts'].includes(language) && !SIGNATURE.test(source))
    .map(({ 1: language, 2: source, index, input }) => {
      const place = `${page}:${input.slice(0, index).split('\n').length}`;
      return {
        page,
        place,
        file: place.replace(/\W/g, '-'),
        language,
        source,
        models: source.match(COMMITTED_MODEL) ?? [],
      };
    }),
);
// models/README.md shows how to write a test, and tests are not type-checked.
const userExamples = examples.filter(({ page }) => page !== join('models', 'README.md'));

const project = createProject(['express', 'fastify', 'sharp']);
let compiled: object;

function writeLoader(name: string, path: string): void {
  const model = loadSync(modelPath(path.replace('models/', '')), { device: 'cpu', optimize: false });
  const methods = new Map(model.methods.map((method) => [method, model.method(method)]));
  writeFileSync(join(project, `${name}.ts`), generateModule(parse(path).name, methods));
}

/** Gives the package's `load` an overload for each model file that the manual names. */
function writeOverloads(): void {
  const committed = [...new Set(examples.flatMap(({ models }) => models))].map((path, index) => {
    writeLoader(`model${index}`, path);
    return [path, `Awaited<ReturnType<typeof import('./model${index}.js').load>>`];
  });
  const overloads = [...committed, ...Object.entries(ABSENT_MODELS)].map(
    ([path, type]) => `function load(source: '${path}', options?: torch.LoadOptions): Promise<${type}>;`,
  );
  const text = `import type * as torch from 'libtorch-node';\ndeclare module 'libtorch-node' {\n${overloads.join('\n')}\n}`;
  writeFileSync(join(project, 'overloads.ts'), text);
}

beforeAll(async () => {
  writeOverloads();
  writeLoader('ranker', 'models/values/ranker_traced.pt'); // docs/cli.md imports this module.
  for (const { page, file, source } of userExamples) {
    const marked = source.replace(/^.*\/\/ does not compile$/gm, '// @ts-expect-error\n$&');
    writeFileSync(join(project, `${file}.mts`), withContext(page, marked));
  }
  compiled = await compileProject(project);
});

afterAll(() => rmSync(project, { recursive: true }));

test('every example compiles', () => expect(compiled).toMatchObject({ code: 0, stdout: '' }));

test.each(userExamples.filter(({ language, models }) => language === 'js' || models.length > 0))(
  'the example at $place runs',
  async ({ language, source, file }) => {
    // A `js` block runs as written, which shows that it holds no TypeScript syntax.
    const args = language === 'js' ? ['--input-type=module', '-e', source] : [join(project, `${file}.mjs`)];
    const { code, signal, stderr } = await runNodeWith(args);
    expect({ code, signal }, stderr).toEqual({ code: 0, signal: null });
  },
);
