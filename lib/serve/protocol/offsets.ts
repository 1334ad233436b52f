/** JavaScript counts a text in UTF-16 units. Offsets on the wire count code points, as Python's strings do. */
export function codePointsIn(text: string): number {
  let count = 0;
  for (let at = 0; at < text.length; at += (text.codePointAt(at) as number) > 0xffff ? 2 : 1) count++;
  return count;
}
