import type { Checksum } from '../bridge/addon.js';
import { aotInductor } from './aoti/format.js';
import { type Bytes, fileError, type ModelSource, withBytes } from './archive/bytes.js';
import { ZipArchive } from './archive/zip.js';
import type { Format } from './common/contract.js';
import { torchExport } from './exported/format.js';
import { torchScript } from './torchscript/format.js';

export interface Identified {
  format: Format;
  checksums: Checksum[];
}

/** The first match wins. A compiled package may also hold the exported program that it was compiled from. */
const FORMATS = [torchScript, aotInductor, torchExport];

const EXPORT =
  'In Python, build the model, load its weights, and save it with torch.export.save, or before PyTorch 2.16 with torch.jit.save.';
const CHECKPOINT = `is a torch.save checkpoint, which holds weights (a state_dict or a pickle) but no code to run. ${EXPORT}`;

/** Files that are often mistaken for models, by their first bytes read as Latin-1. The first match wins. */
const SIGNATURES: readonly (readonly [(head: string) => boolean, string])[] = [
  [
    (head) => /^version https:\/\/(git-lfs|hawser)/.test(head),
    'is a Git LFS pointer, not the model itself. Run: git lfs pull',
  ],
  [
    (head) => /^(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--)/i.test(head),
    "is an HTML or XML page, probably a download's error or preview page. Download the raw file.",
  ],
  [
    (head) => head.slice(4, 9) === '\0\0\0\0{',
    `is a safetensors file, which holds weights but no code to run. ${EXPORT}`,
  ],
  [(head) => head.startsWith('\x80') && '\x02\x03\x04\x05'.includes(head[1] ?? '?'), CHECKPOINT],
  [(head) => head.startsWith('GGUF'), 'is a GGUF file. Run it with llama.cpp, or export the PyTorch model instead.'],
  [(head) => head.startsWith('\x89HDF'), 'is an HDF5 (Keras) file, not a PyTorch model.'],
  [(head) => head.startsWith('\x93NUMPY'), 'is a NumPy array, not a model.'],
  [(head) => head.startsWith('TFL3', 4), 'is a TensorFlow Lite model, not a PyTorch model.'],
  [(head) => /^(PTMF|ET\d\d)/.test(head.slice(4)), `is a model for PyTorch's mobile runtimes. ${EXPORT}`],
  [
    (head) => head.startsWith('\x1f\x8b') || head.startsWith('ustar', 257),
    'is a gzip or tar archive. Unpack it, and pass the model file inside.',
  ],
  [
    (head) => head[0] === '\x08' && head.charCodeAt(1) < 32 && '\x12\x1a\x22\x28\x3a\x42'.includes(head[2] ?? '?'),
    'is an ONNX model. Run it with onnxruntime-node, or save the PyTorch model with torch.export.save.',
  ],
  [(head) => /^\s*[{[]\s*["[\d{}]/.test(head), `is JSON text, not a model. ${EXPORT}`],
];

const FIRST_FORMAT =
  'is in the TorchScript format of PyTorch 1.0 to 1.2 (model.json), which LibTorch no longer reads. ' +
  'Export the model again, or load and save this file with an old PyTorch, such as 1.13.';

function identifyArchive(source: ModelSource, bytes: Bytes): Identified {
  let names: string[];
  let checksums: Checksum[];
  try {
    ({ names, checksums } = new ZipArchive(bytes));
  } catch (cause) {
    throw fileError(
      source,
      'is a zip archive that is cut short (truncated) or damaged. Copy or download it again.',
      cause,
    );
  }
  const format = FORMATS.find((each) => each.matches(names));
  if (format) return { format, checksums };
  const has = (pattern: RegExp) => names.some((name) => pattern.test(name));
  if (has(/^[^/]*\/model\.json$/) && has(/^[^/]*\/(code\/|version$)/)) throw fileError(source, FIRST_FORMAT);
  if (has(/\/\.data\/extern_modules$/))
    throw fileError(source, `is a torch.package archive, which needs Python. ${EXPORT}`);
  if (has(/(^|\/)data\.pkl$/)) throw fileError(source, CHECKPOINT);
  throw fileError(source, 'is a zip archive, but not a model. If a model file is inside, unpack it and pass that.');
}

/** Detects a model's format from its content. For any other file, the error says what it is instead. */
export function identify(source: ModelSource): Identified {
  return withBytes(source, (bytes) => {
    if (bytes.size === 0) throw fileError(source, 'is empty. Copy or download it again.');
    const head = bytes.read(0, 512).toString('latin1');
    if (head.startsWith('PK')) return identifyArchive(source, bytes);
    const known = SIGNATURES.find(([matches]) => matches(head))?.[1];
    throw fileError(
      source,
      known ?? `is not a torch.export archive, a TorchScript file or a compiled package. ${EXPORT}`,
    );
  });
}
