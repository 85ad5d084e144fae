// The shapes that the scripts' JSDoc comments name. Most are replies from cdad/ui/calls/.

interface Window {
  gradio_config: { root: string; api_prefix: string };
  Plotly: any;
}
declare const element: HTMLElement;

type Attributes = { [name: string]: string | number | boolean | null | undefined | ((event: any) => unknown) };
type Child = import("./core/dom.js").Tag | string | number | false | null | undefined | Child[];

type Step =
  | "add"
  | "train"
  | "review"
  | "clean"
  | "teach"
  | "check"
  | "counts"
  | "export"
  | "try"
  | "project"
  | "history"
  | "runs";

/** Where the person is: all that the address holds. */
interface Place {
  step: Step | null;
  run: string | null;
  category: number | null;
  doubtful: boolean;
  moved: boolean;
  disputed: boolean;
  batch: string | null;
  group: string | null;
  /** A search. The server knows a picture by this. */
  words: string | null;
  picture: string | null;
  /** The column that the gallery shows, and the value that it is narrowed to. */
  column: string | null;
  value: string | null;
  /** Of finding. */
  kind: string | null;
  /** How the counts are shown. `focus` is the one category that is plotted. */
  by: string | null;
  shares: boolean;
  level: string;
  focus: number | null;
  /** The class whose labelled images are shown. */
  labelled: number | null;
  /** The page of those, or of the history. */
  sheet: number;
  like: number | null;
  lasso: string | null;
  filter: string;
  sort: string;
  page: number;
  image: number | null;
  skipped: string | null;
  /** The share that should be right, in percent. */
  goal: number;
  /** Whether the spot check's result is shown, though some of its images still wait. */
  stopped: boolean;
}

interface WaysIn {
  password: boolean;
  owner: boolean;
}

interface Site {
  /** Whether this browser has only a visitor's rights. */
  public: boolean;
  /** Whether only the links to some projects let it in. */
  guest: boolean;
  hasOwner: boolean;
  limits: { files: number; file_megabytes: number; total_megabytes: number; keep_hours: number | null };
  stages: Record<string, string>;
  demoReady: boolean;
  shown: string | null;
}

interface ListedRun {
  id: string;
  name: string;
  state: "queued" | "running" | "done" | "failed" | "cancelled" | "missing";
  created: number;
  expires: number | null;
  own: boolean;
  folder: string | null;
  trains: boolean;
  settings: string[];
  result: string | null;
}

type Curves = Record<string, [number, number][]>;

interface Progress {
  id: string;
  kind: "run" | "training" | "batch" | "labelled";
  name: string;
  state: ListedRun["state"];
  ahead: number;
  message: string;
  stopping: boolean;
  stage: string;
  done: number;
  total: number;
  seconds: number;
  seconds_left: number | null;
  losses: Curves;
  device?: string;
  first_look?: boolean;
}

interface FirstLook {
  summary: string;
  groups: { name: string | null; share: number; pictures: string[] }[];
}

interface Run extends ListedRun, Progress {
  newestBatch: string;
  shared: boolean;
  /** Its secret, for the owner. */
  link: string | null;
  exports: boolean;
  version: string;
  made: string;
  training: { account: string[]; curves: Curves };
  /** Trainings and batches that have not finished. */
  work: Progress[];
}

interface Card {
  id: number;
  name: string;
  known: boolean;
  /** All images in its gallery, and those of them that are counted. */
  size: number;
  count: number;
  colour: string;
  suggestions: string[];
  previews: number[];
  example: number | null;
  confidence: number | null;
  stamp: number;
  checked: number;
  named: boolean;
  group: string;
}

interface Interval {
  low: number;
  high: number;
  checked: number;
  wrong: number;
  checks_needed: number;
}

/** The first item is what is asked about, and the others are so like it that one answer may serve. */
interface Question {
  version: string;
  items: (Item & { picture: string })[];
  choices: number[];
  /** Whether the rest of their category follows the answer. */
  leads: boolean;
}

/** One thing that a typed name can be taken for. */
type Use = { label: string; take: () => unknown };

/** Only a spot check knows its next questions, and has the other fields. */
interface Asking {
  questions: Question[];
  waiting?: number;
  drawn?: number;
  interval?: Interval | null;
}

interface Quality {
  expected: number | null;
  interval: Interval | null;
  warnings: string[];
  features: string;
}

interface Overview {
  quality: Quality;
  columns: { name: string; stamp: string }[];
  /** Images that seem to be junk, and labelled ones that look like another class. */
  junk: number;
  suspects: number;
  version: string;
  summary: string;
  cards: Card[];
  /** The ids of a new category, and of the class added later that it looks like. */
  merges: [number, number][];
  count: number;
  aside: number;
  corrected: number;
  checked: number;
  doubtful: number;
  disputed: number;
  batches: { key: string; name: string }[];
  /** Labelled images that have lost their label. */
  unlabelled: number;
  moved: number;
  labelled: boolean;
  trained: boolean;
  unfit: number;
  undo: string;
  undoesBatch: boolean;
  /** Of the images on the map. */
  labels: Record<"source" | "target", number[]>;
}

interface Item {
  row: number;
  path: string;
  label: number;
  runnerUp: number;
  confidence: number;
  byHand: boolean;
  by: string;
  /** An earlier reviewer's answer, until someone decides. */
  dissent: { label: number; by: string } | null;
  unfit: boolean;
  home: string | null;
  was?: string | null;
  /** In the gallery's column. */
  value?: string;
}

type Subgroup = { rows: number[]; previews: number[] };

interface Inspected extends Item {
  neighbours: [number, number][];
  profile: [number, number][];
  facts: [string, string][];
  /** The picture around a box, and the box in shares of it. */
  scene: { picture: string; box: number[]; sought?: boolean } | null;
}

interface Tried extends Pick<Inspected, "label" | "confidence" | "unfit" | "neighbours" | "scene"> {
  name: string;
  picture: string;
  gradCam: string;
  /** The nearest of the project's own images, each with its category. */
  alike: Images;
}

interface Explanation {
  gradCam: string;
  inpainting: { caption: string; picture: string; psnr: number | null; companion?: number }[];
}

interface Notes {
  skipped: [string, string, string][];
  skippedCount: number;
  scorable: boolean;
}

interface Score {
  all: number | null;
  old: number | null;
  new: number | null;
  by_name: number | null;
  images: number;
  set_aside: number;
  confusion: Record<string, Record<string, number>>;
}

type Batch = { name: string; role: "source" | "target"; count: number; created: number };

type Move = { side: "source" | "target"; row: number; path: string; before: string; after: string };

interface Log {
  page: number;
  pages: number;
  entries: {
    id: number;
    time: number;
    reviewer: string;
    action: string;
    undone: boolean;
    moves: Move[];
    moveCount: number;
  }[];
}

interface Project {
  batches: Batch[];
}

interface Finding {
  side: "source" | "target";
  row: number;
  path: string;
  label: number;
  kind: string;
  why: string;
  twin: { side: "source" | "target"; row: number; path: string } | null;
  likelier: number | null;
}

interface Findings {
  counts: Record<string, number>;
  inPile: Record<string, number | undefined>;
  /** Whether the duplicates are still to come. */
  searching: boolean;
  page: number;
  pages: number;
  items: Finding[];
}

/** Each array has an entry for each level. An unchecked one has only its count. */
interface CountsRow extends Record<"estimate" | "low" | "high", (number | null)[]> {
  id: number;
  name: string;
  count: number[];
  change: number[];
}

interface Counts {
  by: string | null;
  /** The column's number of values, if they are too many. Then there is nothing else. */
  tooMany?: number;
  levels: string[];
  isSeries: boolean;
  note: string;
  rows: CountsRow[];
}

interface Measured extends Record<`${"precision" | "recall"}${"" | "_low" | "_high"}`, number> {
  id: number;
  category: string;
  images: number;
  confused_with: string;
}

interface ColumnValues {
  names: string[];
  sizes: number[];
  /** The place among those of each image on the map. */
  mapped: number[];
  isSeries: boolean;
}

interface Gallery {
  count: number;
  /** How many more the view holds without its filters. */
  hidden: number;
  page: number;
  pages: number;
  items: Item[];
  groups: Subgroup[];
  /** Of a search: its picture, the images that it has yet to read, and why it failed. */
  sought?: string;
  unread?: number;
  problem?: string;
}

/** A finished run, as it was last fetched for `place`. */
interface Bench {
  identity: string;
  place: Place;
  overview: Overview;
  cards: Map<number, Card>;
  gallery: Gallery;
  /** After an edit, those of the selected images that the view still holds. */
  stillSelected: Images | null;
  asking: Asking | null;
  notes: Notes;
  inspected: Inspected | null;
  score: Score | null;
  project: Project | null;
  labelled: { page: number; pages: number; items: [number, string][] } | null;
  log: Log | null;
  findings: Findings | null;
  counts: Counts | null;
  measured: Measured[] | null;
}

/** Rows, each with the category that it was shown in. */
type Images = [number, number][];

type Side = "source" | "target" | "batch" | "labelled";
type Part = {
  name: string;
  upload?: string;
  path?: string;
  demo?: string;
  loose?: boolean;
  answers?: Record<string, string>;
};
type Settings = Record<"preset" | "backbone" | "clusters" | "seed" | "words" | "extra", string>;

/** What has been added, but not yet run. The browser keeps it. */
interface Draft {
  parts: Record<Side, Part[]>;
  typed: Record<Side, string>;
  /** What was added and has not arrived, with what to say of it if it never does. */
  awaited: Record<Side, { name: string; why: string }[]>;
  settings: Settings;
}

type NameList = { part: number; lines: string[] };

interface Preview {
  count: number;
  different: number;
  unchecked: number;
  /** Whether the count is only a bound, as for a video. */
  atMost?: boolean;
  /** How many files have several pages. */
  stacks?: number;
  videos?: number;
  boxed?: boolean;
  /** Images that have no label, and are sorted if there is nothing else to sort. */
  rest: number;
  /** What to say of them if there is. */
  unused?: string;
  probes: string[];
  /** The same for any two previews of the same files. */
  place?: string;
  /** What a run would sort, if this source were also its target. */
  pile?: Preview;
  /** The next level of folders that could be the classes. */
  deeper?: number | null;
  /** A part that is a list of candidate names. */
  names?: NameList;
  /** Those that are read as labels, but could be. */
  perhapsNames?: NameList[];
  notes: string[];
  question?: { part: number; setting: string; options: Record<string, string> };
  warnings: string[];
  samples?: string[];
  lacks?: string | false;
  classes?: { name: string; count: number; samples: string[] }[];
}

interface Zone {
  preview: Preview | null;
  /** Why the parts cannot be read now. */
  refusal: string | null;
  /** All so far. The person has acted again since the first `dismissed` of them. */
  errors: string[];
  dismissed: number;
  /** The names of what this tab is adding. */
  arriving: string[];
  /** How many of the person's actions are still to finish. */
  pending: number;
  progress: number | null;
  over: boolean;
}

interface Dialog {
  title: string;
  body: () => Child;
  opener: Element | null;
  problem: import("./core/api.js").Failure | null;
}

interface State {
  site: Site;
  place: Place;
  connection: "up" | "down" | "signed-out";
  /** The version that an edit was made on, if no answer to it came. */
  unanswered: string | null;
  problem: string | null;
  runs: ListedRun[] | null;
  run: Run | null;
  bench: Bench | null;
  selection: Map<number, number>;
  cursor: number | null;
  /** The question's images that the answer is not for. */
  dropped: Set<number>;
  /** A spot check's images that are answered, but not yet saved. */
  unsaved: Set<string>;
  draft: Draft;
  zones: Record<Side, Zone>;
  /** Seconds for each preset. */
  estimate: Record<string, number>;
  exporting: { rows: string; convert: boolean; batch: string; level: string };
  /** Whether the next spot check is spread over the categories. */
  spread: boolean;
  /** The groups whose categories are hidden. */
  folded: Set<string>;
  /** The next batch's name, and whether it may found new categories. */
  adding: { name: string; discover: boolean };
  reviewer: string;
  badSetting: { field: string; message: string } | null;
  dialog: Dialog | null;
  message: { text: string; error: boolean; undoes?: string } | null;
  working: Set<string>;
  looks: { tile: number; cardSort: string; map: boolean | null };
  cardSearch: string;
  cardsOpen: boolean;
}
