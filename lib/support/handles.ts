declare const brand: unique symbol;

/** An opaque, tagged reference to a native object. */
export type Handle<Kind extends string = string> = { readonly [brand]: Kind };
