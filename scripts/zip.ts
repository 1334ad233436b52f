// Writes the zip files that tests and benchmarks read.
import { crc32, deflateRawSync } from 'node:zlib';

const METHODS = { stored: 0, deflated: 8 };

export function zip(files: Record<string, string | Buffer>, method: keyof typeof METHODS = 'deflated'): Buffer {
  const [records, directory]: [Buffer[], Buffer[]] = [[], []];
  let offset = 0;
  for (const [fileName, content] of Object.entries(files)) {
    const [name, data] = [Buffer.from(fileName), method === 'stored' ? Buffer.from(content) : deflateRawSync(content)];
    const shared = Buffer.alloc(26);
    shared.writeUInt16LE(20, 0);
    shared.writeUInt16LE(METHODS[method], 4);
    shared.writeUInt32LE(crc32(content), 10);
    shared.writeUInt32LE(data.length, 14);
    shared.writeUInt32LE(Buffer.byteLength(content), 18);
    shared.writeUInt16LE(name.length, 22);
    const position = Buffer.alloc(14);
    position.writeUInt32LE(offset, 10);
    records.push(Buffer.from('PK\x03\x04'), shared, name, data);
    directory.push(Buffer.from('PK\x01\x02\x14\x00'), shared, position, name);
    offset += 30 + name.length + data.length;
  }
  const end = Buffer.alloc(22);
  end.write('PK\x05\x06');
  for (const at of [8, 10]) end.writeUInt16LE(Object.keys(files).length, at);
  end.writeUInt32LE(Buffer.concat(directory).length, 12);
  end.writeUInt32LE(offset, 16);
  return Buffer.concat([...records, ...directory, end]);
}
