// The page's own state, which the scripts' JSDoc comments name.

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
  kind: Finding["kind"] | null;
  /** How the counts are shown. `focus` is the one category that is plotted. */
  by: string | null;
  shares: boolean;
  level: Level;
  focus: number | null;
  /** The run that this one is compared with, and the column that it is scored against. */
  other: string | null;
  truth: string | null;
  /** The class whose labelled images are shown. */
  labelled: number | null;
  /** The page of those, or of the history. */
  sheet: number;
  like: number | null;
  lasso: string | null;
  /** What the lassoed images are, if they do not come from the map. */
  note: string | null;
  filter: string;
  sort: Required<Schema["Query"]>["sort"];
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

/** One thing that a typed name can be taken for. */
type Use = { label: string; take: () => unknown };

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
  batches: Batch[] | null;
  labelled: Reply<"labelled"> | null;
  log: Log | null;
  findings: Findings | null;
  counts: Reply<"counts"> | null;
  measured: Measured[] | null;
}

/** Rows, each with the category that it was shown in. */
type Images = [number, number][];

type Side = "source" | "target" | "batch" | "labelled";

/** What has been added, but not yet run. The browser keeps it. */
interface Draft {
  parts: Record<Side, Part[]>;
  typed: Record<Side, string>;
  /** What was added and has not arrived, with what to say of it if it never does. */
  awaited: Record<Side, { name: string; why: string }[]>;
  settings: Settings;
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
  site: Omit<Site, "limits"> & {
    limits: Pick<Site["limits"], "files" | "file_megabytes" | "total_megabytes" | "keep_hours">;
  };
  place: Place;
  connection: "up" | "down" | "signed-out";
  /** The version that an edit was made on, if no answer to it came. */
  unanswered: string | null;
  problem: string | null;
  /** Whether `problem` is a damaged file of the run. */
  damaged?: boolean;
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
  exporting: { rows: string; convert: boolean; batch: string; level: Level; split: string; withSource: boolean };
  /** Whether the next spot check is spread over the categories. */
  spread: boolean;
  /** The groups whose categories are hidden. */
  folded: Set<string>;
  /** The next batch's name, and whether it may found new categories. */
  adding: { name: string; discover: boolean };
  reviewer: string;
  badSetting: { field: string; message: string } | null;
  dialog: Dialog | null;
  message: { text: string; error: boolean; undoes?: string | null } | null;
  working: Set<string>;
  looks: { tile: number; cardSort: string; map: boolean | null };
  cardSearch: string;
  cardsOpen: boolean;
}
