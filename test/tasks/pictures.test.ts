import sharp from 'sharp';
import { expect, test } from 'vitest';
import { readImageSection } from '../../dist/formats/manifest/image.js';
import { preparePicture } from '../../dist/tasks/pictures/pixel-values.js';
import { expectClose } from '../helpers/index.js';
import { picture, pictureAnswers, refused } from './support.js';

const { files, processors } = pictureAnswers;
const prepare = async (given, image = files.image, signal = undefined) =>
  (await preparePicture(readImageSection(image), given, 'The picture', signal)).pixelValues;
/** Far less than one step of a byte. */
const sameBytes = { atol: 1e-4, rtol: 1e-5 };

test.each(Object.keys(files.values))('%s gives the values that it does through Pillow', async (name) => {
  expectClose(await prepare(picture(name)), files.values[name], sameBytes);
});

test.each(Object.keys(processors))(
  "the settings that export finds for %s give its processor's values",
  async (name) => {
    const { image, values } = processors[name];
    for (const file of Object.keys(values)) expectClose(await prepare(picture(file), image), values[file], sameBytes);
  },
);

test('decoded pixels, an ArrayBuffer and a view give what their file does', async () => {
  for (const name of ['alpha.png', 'photo.jpg']) {
    const file = picture(name);
    const { data, info } = await sharp(file).raw().toBuffer({ resolveWithObject: true });
    const pixels = { data: new Uint8ClampedArray(data), width: info.width, height: info.height };
    for (const each of [pixels, new Uint8Array(file).buffer, Buffer.concat([Buffer.alloc(3), file]).subarray(3)]) {
      expectClose(await prepare(each), files.values[name], sameBytes);
    }
  }
});

test("a picture's bytes are read before the call returns", async () => {
  const file = picture('photo.jpg');
  const preparing = prepare(file);
  file.fill(0);
  expectClose(await preparing, files.values['photo.jpg'], sameBytes);
});

test('what is damaged, unknown or beyond a limit is refused with its cause', async () => {
  const blank = (width, height) =>
    sharp({ create: { width, height, channels: 3, background: 'black' } })
      .jpeg()
      .toBuffer();
  const huge = await blank(8, 8);
  const frame = huge.indexOf(Buffer.from([0xff, 0xc0]));
  huge.writeUInt16BE(30_000, frame + 5);
  huge.writeUInt16BE(30_000, frame + 7);
  await refused(prepare(huge), /30000 x 30000, and the limit is 64 million pixels/);
  await refused(prepare(await blank(2010, 10)), /at most 200 times/);
  await refused(prepare(picture('photo.jpg').subarray(0, -200)), /JPEG file is damaged or cut short/);
  await refused(prepare(picture('alpha.png').subarray(0, 30)), /PNG file is damaged or cut short/);
  await refused(prepare(Buffer.from('<svg xmlns="http://www.w3.org/2000/svg"/>')), /not a file of a format/);
  await refused(prepare(new Uint8Array()), /not a file of a format/);
  await refused(prepare({ data: new Uint8Array(5), width: 2, height: 2 }), /\.data: expected 2 x 2/);
  await expect(prepare(picture('photo.jpg'), files.image, AbortSignal.abort('left'))).rejects.toBe('left');
});
