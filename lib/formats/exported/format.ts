import type { ExportedPlan } from '../../bridge/addon.js';
import type { ModelDescription, NativeMethod } from '../../bridge/descriptions.js';
import { resolveDevice } from '../../bridge/devices.js';
import type { Failure, LoadFailure } from '../../bridge/failures.js';
import { listNames, messageOf } from '../../support/text.js';
import { fileError, type ModelSource, nameOf, withBytes } from '../archive/bytes.js';
import { ZipArchive } from '../archive/zip.js';
import type { ArchiveSummary, Convention, Format, OpenedFile } from '../common/contract.js';
import { methodNameOf } from '../common/method-names.js';
import { remedyFor } from '../operators/operators.js';
import { scriptConvention } from '../torchscript/format.js';
import { ExportedMethod } from './convention.js';

const PROGRAM_RECORD = /^[^/]*\/models\/([^/]+)\.json$/;
const FLAT_LAYOUT = /(^|\/)serialized_exported_program\.json$/;
const PICKLED_WEIGHTS = /^[^/]*\/data\/weights\/[^/]+\.pt$/;

function planOf(source: ModelSource, names: readonly string[]): ExportedPlan {
  const oldVersion = names.some((name) => FLAT_LAYOUT.test(name))
    ? '2.7'
    : names.some((name) => PICKLED_WEIGHTS.test(name)) && '2.8';
  if (oldVersion) {
    const fix = 'Export the model again with PyTorch 2.11 or later.';
    throw fileError(
      source,
      `has the older layout of torch.export in PyTorch ${oldVersion} and before, whose weights are pickled. ${fix}`,
    );
  }
  const found = new Set(names.flatMap((name) => PROGRAM_RECORD.exec(name)?.[1] ?? []));
  const badName = [...found].find((name) => /[.[(]/.test(name));
  if (badName !== undefined && found.size > 1) {
    throw fileError(
      source,
      `has a program named ${JSON.stringify(badName)}, which cannot name a method. Save it under a plain name.`,
    );
  }
  const isForward = (program: string) => Number(methodNameOf(program, found) === 'forward');
  const programs = [...found].sort((a, b) => isForward(b) - isForward(a));
  return { programs, methods: programs.map((program) => methodNameOf(program, found)) };
}

function describeUnknownOperator(name: string): string {
  if (/^(aten|torchvision)::/.test(name)) return `The model needs ${name}, which is not loaded. ${remedyFor(name)}`;
  const fix = /^(?!higher_order::|prims::)\w+::/.test(name)
    ? 'If a C++ library defines it, pass that in opLibraries. If it exists only in Python, export the model without it.'
    : 'It exists only in Python. Export the model without it, or see whether program.run_decompositions() removes it.';
  return `The model needs ${name}, which LibTorch does not have. ${fix}`;
}

class ExportedArchive implements OpenedFile {
  readonly native: ExportedPlan & { format: 'export' };
  readonly device = resolveDevice;
  readonly #source: ModelSource;
  readonly #casts: boolean;
  readonly #methods = new Map<string, ExportedMethod>();

  constructor(source: ModelSource, casts: boolean) {
    this.#source = source;
    this.#casts = casts;
    const names = withBytes(source, (bytes) => new ZipArchive(bytes).names);
    this.native = { format: 'export', ...planOf(source, names) };
  }

  /** native/engine/formats/exported/refusals.h throws these. */
  explain({ code, message }: LoadFailure): Failure | undefined {
    if (code === 'UNKNOWN_OPERATOR') return { code: 'ERR_TORCH_OPERATOR', message: describeUnknownOperator(message) };
    if (code === 'DAMAGED_ARCHIVE') return fileError(this.#source, `is damaged: ${message}. Export it again.`);
    return code === 'UNSUPPORTED_ARCHIVE' ? fileError(this.#source, `cannot be loaded: ${message}`) : undefined;
  }

  convention(path: string, method: NativeMethod, description: ModelDescription): Convention {
    const call = description.calls && Object.hasOwn(description.calls, path) ? description.calls[path] : undefined;
    // A method that is not an exported program is an attribute's setter, whose argument needs no checks.
    if (!call) return scriptConvention(path, method, description);
    let convention = this.#methods.get(path);
    if (convention) return convention;
    try {
      convention = new ExportedMethod(method.signature, call, this.#casts);
    } catch (cause) {
      const problem = `has a size or a guard in ${path} that cannot be read: ${messageOf(cause)}`;
      throw fileError(this.#source, `${problem}. Export it again, with PyTorch 2.13.`, cause);
    }
    this.#methods.set(path, convention);
    if (convention.uncheckedGuards.length > 0) {
      process.emitWarning(
        `${path} of ${nameOf(this.#source)} is right only where ${listNames(convention.uncheckedGuards)}. That condition ` +
          'depends on something other than the arguments, so it is not checked.',
        { code: 'TORCH_UNCHECKED_GUARD' },
      );
    }
    return convention;
  }
}

/** Describes an archive from its records alone, for a model that cannot be loaded. */
function summarise(file: string): ArchiveSummary {
  return withBytes(file, (bytes) => {
    const zip = new ZipArchive(bytes);
    const { programs, methods } = planOf(file, zip.names);
    const texts = programs.map((program) =>
      zip.read(zip.names.find((name) => PROGRAM_RECORD.exec(name)?.[1] === program) as string).toString(),
    );
    const parametersIn = (text = '') => /"forward_arg_names": \[(.*?)\]/.exec(text)?.[1]?.replaceAll('"', '') ?? '';
    const calls = texts.flatMap((text) => [...text.matchAll(/"target": "torch\.ops\.(\w+)\.(\w+)/g)]);
    const extras = zip.names.filter((name) => /^[^/]*\/extra\/./.test(name));
    return {
      methods: methods.map((name, index) => ({ name, signature: `${name}(${parametersIn(texts[index])})` })),
      operators: [...new Set(calls.map(([, space, name]) => `${space}::${name}`))].sort(),
      extraFiles: Object.fromEntries(
        extras.map((name) => [name.replace(/^[^/]*\/extra\//, ''), zip.read(name).length]),
      ),
    };
  });
}

export const torchExport: Format = {
  name: 'export',
  title: 'torch.export archive',
  platform: 'torch_export',
  matches: (names) => names.some((name) => PROGRAM_RECORD.test(name) || FLAT_LAYOUT.test(name)),
  open: (source, { dtype }) => new ExportedArchive(source, dtype !== undefined),
  summarise,
};
