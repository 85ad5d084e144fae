interface State {
  /** Whether `problem` is a damaged file of the run. */
  damaged?: boolean;
}

interface Run {
  /** A sentence about each file that a check has found damaged. */
  damage?: string[];
}
