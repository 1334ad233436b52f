import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { load, runtime } from '../../dist/index.js';
import { python } from '../../scripts/python.js';
import { cli } from '../cli/cli.js';
import { expectError, temporaryFolder } from '../helpers/index.js';

const MINILM = 'sentence-transformers/all-MiniLM-L6-v2';

async function tryExport(name: string, args: string[] = [], variables = {}) {
  const cwd = temporaryFolder();
  const outcome = await cli(['export', name, '--python', python('cpu'), ...args], {
    cwd,
    env: { ...process.env, ...variables },
  });
  return { ...outcome, cwd, files: readdirSync(cwd), lastLine: outcome.stderr.trim().split('\n').at(-1) };
}

function expectRefused({ code, files, lastLine, stderr }, message): void {
  expect([code, files, lastLine]).toEqual([1, [], expect.stringMatching(message)]);
  expect(stderr.length).toBeLessThan(1000);
}

test('an unknown name, no network and a wrong task each get a short message, and leave nothing', async () => {
  expectRefused(await tryExport('./no/such/folder'), /neither a folder nor a model/);
  expectRefused(
    await tryExport(MINILM, [], { HF_HOME: temporaryFolder(), HF_HUB_OFFLINE: '1' }),
    /hub cannot be reached/,
  );
  expectRefused(await tryExport(temporaryFolder()), /has no config.json/);
  expectRefused(await tryExport(MINILM, ['--task', 'classification']), /no weights for classifier/);
  expectRefused(await tryExport('timm/resnet18.a1_in1k'), /has no timm/);
  expectRefused(
    await tryExport('distilbert/distilbert-base-cased-distilled-squad'),
    /ForQuestionAnswering, whose task export does not know/,
  );
});

test("a repository's own code runs only when asked, and what will not export is refused with the cause", async () => {
  const folder = join(temporaryFolder(), 'custom');
  const marker = join(folder, 'ran');
  mkdirSync(folder);
  const auto_map = { AutoConfig: 'custom.Config', AutoModel: 'custom.Model' };
  writeFileSync(join(folder, 'config.json'), JSON.stringify({ model_type: 'custom', vocab_size: 99, auto_map }));
  const header = JSON.stringify({ scale: { dtype: 'F32', shape: [1], data_offsets: [0, 4] } });
  writeFileSync(
    join(folder, 'model.safetensors'),
    `${String.fromCharCode(header.length)}${'\0'.repeat(7)}${header}\0\0\0\0`,
  );
  writeFileSync(
    join(folder, 'custom.py'),
    `import torch, transformers
open(${JSON.stringify(marker)}, "w").close()
class Config(transformers.PretrainedConfig):
    model_type = "custom"
class Model(transformers.PreTrainedModel):
    config_class = Config
    def __init__(self, config):
        super().__init__(config)
        self.scale = torch.nn.Parameter(torch.ones(1))
        self.post_init()
    def forward(self, input_ids, attention_mask):
        return input_ids if input_ids.sum() > 0 else attention_mask
`,
  );
  const variables = { HF_HOME: temporaryFolder() };
  expectRefused(await tryExport(folder, ['--task', 'embeddings'], variables), /--trust-remote-code/);
  expect(existsSync(marker)).toBe(false);
  expectRefused(
    await tryExport(folder, ['--task', 'embeddings', '--trust-remote-code'], variables),
    /cannot export this architecture: GuardOnDataDependent/,
  );
  expect(existsSync(marker)).toBe(true);
});

test.each(['Roberta', 'XLMRoberta', 'MPNet', 'Bert'])(
  'a %s file refuses the first length that PyTorch cannot run',
  async (kind) => {
    const folder = temporaryFolder();
    const source = `import sys, torch, transformers as t
sizes = dict(vocab_size=99, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8, max_position_embeddings=34)
model = t.${kind}Model(t.${kind}Config(**sizes)).eval()
model.save_pretrained(sys.argv[1])
for length in range(1, 99):
    try: model(torch.full((1, length), 7))
    except (IndexError, RuntimeError): break
print(length)`;
    const tooLong = Number(execFileSync(python('cpu'), ['-c', source, folder], { encoding: 'utf8' }));
    const { code, stderr, cwd, files } = await tryExport(folder, ['--task', 'embeddings', '--no-tokenizer']);
    expect(code, stderr).toBe(0);
    await using model = await load(join(cwd, files[0]));
    const text = (length) =>
      model.signature.parameters.map(({ name }) => [
        Array(length).fill({ input_ids: 7, attention_mask: 1 }[name] ?? 0),
      ]);
    await model.run(text(tooLong - 1));
    await expectError(model.run(text(tooLong)), { code: 'ERR_TORCH_ARGUMENT', message: [`to ${tooLong - 1}`] });
  },
);

test.each(['bfloat16', 'float16'])('--dtype %s halves the file', async (dtype) => {
  const { code, cwd, stderr } = await tryExport('distilbert/distilgpt2', ['--dtype', dtype]);
  expect(code, stderr).toBe(0);
  expect(readFileSync(join(cwd, 'distilgpt2.pt2')).length).toBeLessThan(180e6);
});

test('--yes makes an environment in the cache, and the file tells nothing of this machine', async () => {
  const [cwd, cache] = [temporaryFolder(), temporaryFolder()];
  const env = { ...process.env, XDG_CACHE_HOME: cache, LIBTORCH: runtime().path };
  const first = await cli(['export', MINILM, '--yes', '--no-tokenizer'], { cwd, env });
  expect([first.code, first.stderr]).toEqual([0, expect.stringContaining('Installing torch')]);
  const file = readFileSync(join(cwd, 'all-MiniLM-L6-v2.pt2'));
  for (const secret of [cache, `${homedir()}/`, 'site-packages', 'tokenizer.json'])
    expect(file.includes(secret), secret).toBe(false);
  const again = await cli(['export', MINILM], { cwd, env });
  expect([again.code, again.stderr]).toEqual([0, expect.not.stringContaining('Installing')]);
});
