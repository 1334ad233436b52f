// From cli.md, install.md, export-command.md and serving.md. Its argument is the folder of the exported models.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';

/** Runs a command line, followed by `paths`, which may hold spaces. It throws if the command fails. */
function cli(line: string, paths: string[] = [], input = ''): string {
  return execFileSync(process.execPath, ['dist/cli/main.js', ...line.split(' '), ...paths], { input, encoding: 'utf8' });
}

const ranker = 'models/values/ranker_traced.pt';
const exported = (name: string) => [join(process.argv[2], `${name}.pt2`)];

JSON.parse(cli('doctor --json'));
JSON.parse(cli(`inspect ${ranker} --json`));
JSON.parse(cli(`bench ${ranker} --batch-size 1,2 --concurrency 1 --seconds 0.01 --json`));

const run = `run ${ranker} - --method forward --tensor features.dense=float32[-1,3] --keep id --batch-size 2 --nested`;
const row = JSON.parse(cli(`${run} --device cpu --dtype float32 --no-optimize`, [], 'id,user,dense\na,7,"[0.5,1,2]"\n'));
assert.ok(row.id === 'a' && Array.isArray(row.result.logits));

const sampling = '--max-tokens 2 --temperature 0.7 --top-k 20 --top-p 0.9 --seed 1 --stop never';
JSON.parse(cli(`run --chat --prompt Hello ${sampling} --json`, exported('llama')));

const generated = [join(process.argv[1], '..', 'ranker.ts')];
cli(`types ${ranker} --name Net --method forward --out`, generated);
cli(`types ${ranker} --name Net --method forward --check --out`, generated);

cli(
  `serve ${ranker} --check --name net --method forward --load-model net --host 127.0.0.1 --port 0 --grpc-port 0 ` +
    '--device cpu --quantize int8 --max-batch-size 8 --max-delay-ms 1 --threads 1 --model-control --poll 60 ' +
    '--exit-on-error --strict-readiness --timeout-ms 100000 --load-timeout-ms 100000 --drain-ms 1000 --access-log ' +
    '--token user --control-token operator --cors * --max-body-bytes 1048576 --max-elements 65536 --max-values 65536 ' +
    '--max-queue-size 16 --max-sequences 8 --max-pending-bytes 8388608',
);

// Using these flags takes a network, Python, a GPU or more files. Each command's help must still offer them.
const loading = '--device --dtype --quantize --cuda-graphs --no-optimize --grad --op-library --tensor';
const offered = {
  install: '--cuda --no-cuda --version --from --with-torchvision --force --json',
  export: '--task --out --dtype --revision --python --yes --no-tokenizer --trust-remote-code --verbose',
  inspect: '--op-library',
  run: `${loading} --pair`,
  bench: `${loading} --method`,
  serve: `${loading} --tls-cert --tls-key --tls-ca`,
};
for (const [command, flags] of Object.entries(offered)) {
  const help = cli(`${command} --help`).split(/[\s,]+/);
  assert.deepEqual(flags.split(' ').filter((flag) => !help.includes(flag)), [], command);
}
