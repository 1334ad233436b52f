import type { NativeFormat, PackagePlan } from '../../bridge/addon.js';
import { TorchError } from '../../support/errors.js';
import { listNames, messageOf } from '../../support/text.js';
import { fileError, type ModelSource, nameOf, withBytes } from '../archive/bytes.js';
import { ZipArchive } from '../archive/zip.js';
import type { Convention, Format, FormatOptions, OpenedFile } from '../common/contract.js';
import { methodNameOf } from '../common/method-names.js';
import { CompiledMethod } from './convention.js';
import { forgetIfRemoved, newFolderName, removeAtExit } from './folders.js';
import { cpuFlags, deviceFor, hostProblem, type Metadata, RECOMPILE } from './machine.js';
import { readWrapper } from './source/wrapper.js';

const MODEL_RECORD = /^data\/aotinductor\/([^/]+)\/[^/]+$/;

const REFUSED_OPTIONS: Record<keyof FormatOptions, string> = {
  dtype: 'the dtypes of a compiled package are fixed. Cast the model before you export it.',
  grad: 'a compiled package records no gradients. Use a TorchScript file.',
  quantize: 'the layers of a compiled package are fixed. Load the archive from torch.export.save.',
};

/** All that can be known of a compiled package without loading its code. */
class CompiledPackage implements OpenedFile {
  readonly #methods = new Map<string, CompiledMethod>();
  readonly native: NativeFormat & PackagePlan = {
    format: 'aotinductor',
    folder: newFolderName(),
    records: [],
    methods: [],
  };
  readonly #source: ModelSource;
  readonly #metadata: Metadata[] = [];

  /** Refuses a package that cannot run on this processor, or whose inputs could not be checked. */
  constructor(source: ModelSource, options: FormatOptions) {
    const refused = (Object.keys(REFUSED_OPTIONS) as (keyof FormatOptions)[]).find((name) => options[name]);
    if (refused) throw new TorchError('ERR_TORCH_ARGUMENT', `options.${refused}: ${REFUSED_OPTIONS[refused]}`);
    this.#source = source;
    try {
      withBytes(source, (bytes) => this.#read(new ZipArchive(bytes)));
    } catch (cause) {
      if (cause instanceof TorchError) throw cause;
      const fix = 'Copy it again, or compile it with torch._inductor.aoti_compile_and_package of PyTorch 2.13.';
      throw fileError(source, `is a compiled package that cannot be run safely: ${messageOf(cause)}. ${fix}`, cause);
    }
  }

  /** Refuses a device that the package has no code for. */
  device(wanted: string): string {
    const portable = this.native.records.some((record) => record.endsWith('.fatbin'));
    return this.#metadata.reduce((chosen, each) => deviceFor(nameOf(this.#source), each, chosen, portable), wanted);
  }

  starting(): void {
    removeAtExit(this.native.folder);
  }

  ended(): void {
    forgetIfRemoved(this.native.folder);
  }

  convention(path: string): Convention {
    return this.#methods.get(path) as CompiledMethod;
  }

  #read(archive: ZipArchive): void {
    const top = /^(.*?)data\/aotinductor\//.exec(
      archive.names.find((name) => name.includes('data/aotinductor/')) ?? '',
    );
    const prefix = top?.[1] ?? '';
    const records = archive.names.filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
    const models = new Set(records.flatMap((record) => MODEL_RECORD.exec(record)?.[1] ?? []));
    if (models.size === 0) throw new Error('it holds no model');
    for (const model of models) {
      const own = records.filter((record) => MODEL_RECORD.exec(record)?.[1] === model);
      this.#readModel(methodNameOf(model, models), own, (record) => archive.read(prefix + record).toString());
    }
    this.native.records.push(...records.filter((record) => /^data\/constants\/[^/]+$/.test(record)));
  }

  #readModel(name: string, records: string[], read: (record: string) => string): void {
    const find = (pattern: RegExp) => records.find((record) => pattern.test(record));
    const need = (pattern: RegExp, what: string) => {
      const record = find(pattern);
      if (!record) throw new Error(`it has no ${what}`);
      return record;
    };
    const metadata: Metadata = JSON.parse(read(need(/(?<!kernel)_metadata\.json$/, 'metadata')));
    const problem = hostProblem(metadata, cpuFlags());
    if (problem) throw fileError(this.#source, `${problem}. ${RECOMPILE}`);
    this.#metadata.push(metadata);

    const library = need(/\.(so|pyd|dll|dylib)$/, 'compiled library (as with package_cpp_only)');
    const wrapper = readWrapper(read(need(/(?<!\.kernel)\.cpp$/, 'generated code, which describes its inputs')));
    const weights = find(/\.blob$/) ?? '';
    if (!wrapper.holdsWeights && !weights) throw new Error('it has no weights (as without package_constants_in_so)');
    const kernels = find(/\.kernel\.cpp$/);
    const method = new CompiledMethod(name, wrapper, kernels ? read(kernels) : '');
    if (method.uncheckedIndices.length > 0) {
      process.emitWarning(
        `${name} of ${nameOf(this.#source)} may use ${listNames(method.uncheckedIndices)} as indices in a way that cannot be ` +
          'checked before a call. One that is out of range can end the process, so check them yourself.',
        { code: 'TORCH_UNCHECKED_INDEX' },
      );
    }
    this.#methods.set(name, method);
    const { state, weightBytes, inputs } = wrapper;
    const hostInputs = inputs.flatMap(({ isOnHost }, index) => (isOnHost ? index : []));
    this.native.methods.push({ name, library, weights, state, hostInputs, weightBytes });
    this.native.records.push(...records.filter((record) => !/\.cpp$|_metadata\.json$/.test(record)));
  }
}

export const aotInductor: Format = {
  name: 'aotinductor',
  title: 'AOTInductor package',
  platform: 'torch_aoti',
  matches: (names) => names.some((name) => /(^|\/)data\/aotinductor\/./.test(name)),
  open: (source, options) => new CompiledPackage(source, options),
};
