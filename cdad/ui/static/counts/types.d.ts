interface Counts {
  /** Says how many images are left out as copies, if any are. */
  copies: string;
}

interface Finding {
  /** The category of its `twin`, if it has one. */
  twinLabel: number;
}
