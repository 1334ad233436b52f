// Builds the addon under AddressSanitizer, its leak check and UBSan, and runs the tests with it. Arguments go to vitest. Linux and GCC.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { isAbsolute, join, resolve } from 'node:path';

const root = resolve(__dirname, '..');
// Absolute, so that a copy of the package finds the same build.
const build = join(root, 'build-asan');
const reports = join(build, 'reports');

// test/install is left out: it tests fetching and packing, and packing would ship the sanitized addon.
const areas = readdirSync(join(root, 'test')).filter((area) => area !== 'install');
const chosen = process.argv.length > 2 ? process.argv.slice(2) : areas.map((area) => `test/${area}/`);

function fail(message: string): never {
  console.error(message);
  process.exit(1);
}

function compilerLibrary(name: string): string {
  const path = execFileSync(process.env.CXX ?? 'c++', [`-print-file-name=${name}`], { encoding: 'utf8' }).trim();
  return isAbsolute(path) ? path : fail(`The compiler has no ${name}. This command needs GCC on Linux.`);
}

function node(args: string[], env: NodeJS.ProcessEnv): boolean {
  return spawnSync(process.execPath, args, { cwd: root, env, stdio: 'inherit' }).status === 0;
}

const building = { ...process.env, LIBTORCH_NODE_BUILD: build, LIBTORCH_NODE_SANITIZE: '1' };

// A report goes to a file, so that one from a child process counts even where its test expects a failure.
const logging = `log_path="${join(reports, 'report')}"`;
const ASAN_OPTIONS = [
  logging,
  // In every process that ends by itself. `leaksOfOurs` reads the frames.
  'detect_leaks=1',
  'stack_trace_format="#%n %f %S in %m"',
  // Tests ask for more memory than there is, and expect an error.
  'allocator_may_return_null=1',
  // V8 catches WebAssembly's faults, as in fetch's HTTP parser, with a handler of its own.
  'allow_user_segv_handler=1',
  // Two copies of the package define the same globals.
  'detect_odr_violation=0',
];
const testing = {
  ...building,
  // Node is not built with ASan, which must come first, and which needs libstdc++ at start to intercept a throw.
  LD_PRELOAD: ['libasan.so', 'libstdc++.so'].map(compilerLibrary).join(':'),
  ASAN_OPTIONS: ASAN_OPTIONS.join(':'),
  // Node and LibTorch keep much until exit on purpose, and that must not fail the process.
  LSAN_OPTIONS: 'exitcode=0',
  UBSAN_OPTIONS: `${logging}:print_stacktrace=1`,
};

if (!node(['scripts/setup.mjs'], building)) fail('The sanitized build failed.');
const addon = readFileSync(join(build, 'Release', 'libtorch_node.node'));
if (!['__asan_report', '__ubsan_handle'].every((symbol) => addon.includes(symbol))) {
  fail(`The addon was built without the sanitizers. Remove ${build}, and run this again.`);
}

rmSync(reports, { recursive: true, force: true });
mkdirSync(reports);
const vitest = ['node_modules/vitest/vitest.mjs', 'run', '--project', 'unit'];
const passed = node([...vitest, ...chosen], testing);

/** The leaks whose memory the addon itself asked for. What LibTorch allocates for us is left to `npm run soak`. */
function leaksOfOurs(report: string): string[] {
  const askedBy = (leak: string) =>
    leak.split('\n').find((line) => /^#\d/.test(line) && !/lib(asan|stdc\+\+|c)\.so/.test(line));
  return report
    .split('\n\n')
    .filter((leak) => leak.startsWith('Direct leak') && askedBy(leak)?.endsWith('libtorch_node.node'));
}

// A refused allocation leaves only a warning.
const findings = readdirSync(reports)
  .map((name) => readFileSync(join(reports, name), 'utf8'))
  .flatMap((report) =>
    /ERROR: (?!LeakSanitizer)|runtime error: |CHECK failed/.test(report) ? report : leaksOfOurs(report),
  );
for (const report of findings) console.error(report);
console.log(`Sanitizer reports: ${findings.length}. Tests ${passed ? 'passed' : 'FAILED'}.`);
process.exitCode = passed && findings.length === 0 ? 0 : 1;
