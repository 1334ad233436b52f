// Files that `run` does not read, told by their first bytes.

const PIXELS = 'Decode it, in code with imageTensor, or save its pixels with numpy.save.';
const SAMPLES = 'Decode it, and save its samples with numpy.save.';
const AS_CSV = 'Save it as CSV.';
const AS_NPZ = 'Save its arrays with numpy.savez.';

/** Patterns over Latin-1. The first match wins. */
const KINDS: readonly (readonly [RegExp, string])[] = [
  [/^\xff\xd8\xff/, `a JPEG image. ${PIXELS}`],
  [/^\x89PNG/, `a PNG image. ${PIXELS}`],
  [/^(GIF8[79]a|RIFF.{4}WEBP|II\*\0|MM\0\*|BM.{4}\0{4}|.{4}ftyp(avif|hei[cx]))/s, `an image. ${PIXELS}`],
  [/^RIFF.{4}WAVE/s, `a WAV recording. ${SAMPLES}`],
  [/^(ID3.\0|fLaC|OggS|\xff[\xfb\xf3\xf2]|.{4}ftyp)/s, `audio or video. ${SAMPLES}`],
  [/^%PDF/, 'a PDF document. Put its text in JSON.'],
  [/^PAR1\W/, `a Parquet file. ${AS_CSV}`],
  [/^ARROW1\0/, `an Arrow file. ${AS_CSV}`],
  [/^SQLite format/, `an SQLite database. ${AS_CSV}`],
  [/^\xd0\xcf.\xe0/, `an Office document. ${AS_CSV}`],
  [/^\x89HDF/, `an HDF5 file. ${AS_NPZ}`],
  [/^\x80[^\0 -\xff]/, `a pickle, which needs Python. ${AS_NPZ}`],
  [/^([^ -\xff]\x8b|BZh\d1AY|\xfd7zXZ|\(\xb5\/\xfd)/s, 'gzipped or otherwise compressed. Unpack it, or pipe it in.'],
  [/^version https:\/\/git-lfs/, 'a Git LFS pointer. Run: git lfs pull'],
  [
    /^(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml)/i,
    "an HTML or XML page. If it is a download's preview, get the raw file.",
  ],
  [/^(\xff\xfe\0\0|\0\0\xfe\xff|([^\0]\0){4}|(\0[^\0]){4})/, 'UTF-32, or UTF-16 without a BOM. Save it as UTF-8.'],
];

export const FORMATS_READ = 'The input is JSON, JSON Lines, CSV, TSV, .npy, .npz or .safetensors.';

/** What the file is, and what to do about it. Undefined for what may be text. */
export function describeOtherFile(head: Buffer): string | undefined {
  const start = head.toString('latin1', 0, 512);
  // JSON with one bad line is still read, line by line.
  if (/^\s*[[{][\s\w"[\]{}-]/.test(start) && !start.slice(0, 8).includes('\0')) return undefined;
  const known = KINDS.find(([pattern]) => pattern.test(start))?.[1];
  return known ?? (/[^\t\n\r -\xff]/.test(start) ? `a binary file of an unknown kind. ${FORMATS_READ}` : undefined);
}

export function describeOtherArchive(names: readonly string[]): string {
  if (names.some((name) => name.startsWith('xl/') || name === 'content.xml')) return `a spreadsheet. ${AS_CSV}`;
  if (names.some((name) => /\/(constants\.pkl|archive_format)$/.test(name)))
    return 'a model. Name the model first, and then its input.';
  if (names.some((name) => name.endsWith('data.pkl'))) return `a torch.save file, which needs Python. ${AS_NPZ}`;
  return `a zip archive. Unpack it. ${FORMATS_READ}`;
}
